/*
 * Recovery believes nothing that a pool says of itself.  The structure completes or undoes its
 * half-done changes, and is then verified whole.  That shows us every entry, and we compare those
 * with the log's.
 *
 * We compare by sums of hashes, one sum for each *group* of rows: those of one heap block, unless
 * the table is very large.  A crash leaves the pool and the log differing in the latest rows, which
 * lie in few blocks.  In the groups whose sums differ we compare the entries themselves, sweep
 * those that the log lacks, and insert those that the pool lacks.  A killed server's pool lacks
 * only those that scans dropped as dead, so it mostly needs no new room.  The same mends a pool
 * that was rolled back, or that is ahead of a rewound log.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/recovery.h"
#include "am/repair/row_set.h"

#define ENTRIES_PER_GROUP 16
#define LEAST_GROUPS 1024
#define MOST_GROUPS (1 << 20)

/* A load is quicker than mending more than this share of the entries, and so many more. */
#define MOST_MENDED_SHARE 8
#define ALWAYS_MENDED 10000

typedef struct RowGroup
{
	uint64 difference; /* the log's sum less the pool's */
	uint32 size;       /* the entries of both */
	int32 lack;        /* the log's entries less the pool's */
	bool is_in_base;
} RowGroup;

typedef struct Recovery
{
	IndexSweep sweep; /* first, so that it can be cast */
	IndexHandle *handle;
	Relation index;
	LogEntries entries;
	RowGroup *groups;
	uint32 group_count; /* a power of two */
	bool base_differs;
	int64 unwalked; /* the pool's entries, less those that the walk has shown */

	/* For the groups that differ. */
	row_set_hash *hashes; /* of the log's entries, in place of rows; marked if the pool has them */
	row_set_hash *doomed; /* rows for which the pool has any other entry */
} Recovery;

static inline RowGroup *
group_of(const Recovery *recovery, RowId row)
{
	return &recovery->groups[row_block(row) & (recovery->group_count - 1)];
}

static inline RowGroup *
count_entry(Recovery *recovery, const IndexEntry *entry, int64 sign)
{
	RowGroup *group = group_of(recovery, entry->row);

	group->difference += (uint64) sign * entry_hash(entry, 0);
	group->size++;
	group->lack += (int32) sign;
	return group;
}

static void
count_entry_of_pool(void *context, const IndexEntry *entry)
{
	Recovery *recovery = context;

	count_entry(recovery, entry, -1);
	recovery->unwalked++;
}

static bool
group_differs(const Recovery *recovery, const IndexEntry *entry)
{
	return group_of(recovery, entry->row)->difference != 0;
}

static void
match_entry_of_pool(void *context, const IndexEntry *entry)
{
	Recovery *recovery = context;
	RowSetMember *match;

	recovery->unwalked--;
	if (!group_differs(recovery, entry))
		return;
	match = row_set_lookup(recovery->hashes, entry_hash(entry, 0));
	if (match == NULL || match->is_marked)
		row_set_add(recovery->doomed, entry->row);
	else
		match->is_marked = true;
}

static bool
row_is_doomed(IndexSweep *sweep, RowId row)
{
	Recovery *recovery = (Recovery *) sweep;

	return group_of(recovery, row)->difference != 0 &&
		   row_set_lookup(recovery->doomed, row) != NULL;
}

/* For an entry of the log, once the doomed rows have been swept. */
static bool
pool_lacks(Recovery *recovery, const IndexEntry *entry)
{
	return group_differs(recovery, entry) &&
		   (row_is_doomed(&recovery->sweep, entry->row) ||
			!row_set_lookup(recovery->hashes, entry_hash(entry, 0))->is_marked);
}

static PoolStatus
recover_structure(Recovery *recovery)
{
	IndexHandle *handle = recovery->handle;
	const IndexOps *ops = handle->method->ops;
	PoolMarks marks;
	uint64_t leaked;

	if (!pool_file_fill_holes(handle->pool.path))
		return pool_fail(&handle->pool, POOL_SYSTEM_ERROR,
						 "the pool file may have holes, which could not be filled");
	memset(&pool_header(&handle->pool)->live, 0, sizeof(PoolLive));
	handle->index.wants_tidy = false;
	folios_suspect(&handle->pool, FOLIO_SEARCH);
	marks_begin(&marks, &handle->pool);
	POOL_TRY(ops->recover(&handle->index, &marks));
	POOL_TRY(marks_free_the_rest(&marks));
	marks_end(&marks);
	if (handle->index.wants_tidy)
	{
		handle->index.wants_tidy = false;
		handle->index.tidy_budget = TIDY_UNLIMITED;
		POOL_TRY(ops->tidy(&handle->index));
	}
	marks_begin(&marks, &handle->pool);
	POOL_TRY(ops->verify(&handle->index, &marks, count_entry_of_pool, recovery));
	return marks_check_free_space(&marks, &leaked);
}

/* Ends an epoch.  Only a shortage of this process's is raised, since a load would meet it too. */
static bool
survived(const Recovery *recovery, PoolStatus status)
{
	bool is_raised = status == POOL_SYSTEM_ERROR && handle_lacks_resources(recovery->handle);

	handle_end(recovery->handle, recovery->index, is_raised ? status : POOL_OK);
	return status == POOL_OK;
}

static bool
give_up(const Recovery *recovery, const char *reason)
{
	pool_record_fault(&recovery->handle->pool, POOL_DAMAGED, "%s", reason);
	return false;
}

static bool
log_was_whole(const Recovery *recovery)
{
	return log_entries_were_whole(&recovery->entries) ||
		   give_up(recovery, "the log was compacted during recovery");
}

static void
rewind_to_differences(Recovery *recovery)
{
	if (recovery->base_differs)
		log_entries_rewind(&recovery->entries);
	else
		log_entries_seek_tail(&recovery->entries);
}

static bool
match_entries(Recovery *recovery)
{
	IndexHandle *handle = recovery->handle;
	const IndexEntry *entry = &recovery->entries.entry;

	recovery->hashes = row_set_begin();
	recovery->doomed = row_set_begin();
	rewind_to_differences(recovery);
	while (log_entries_next(&recovery->entries))
		if (group_differs(recovery, entry))
			row_set_add(recovery->hashes, entry_hash(entry, 0));
	if (!log_was_whole(recovery))
		return false;
	handle_begin(handle, recovery->index);
	if (!survived(recovery,
				  handle->method->ops->walk(&handle->index, match_entry_of_pool, recovery)))
		return false;

	/* A walk may resume after a row, and so pass over a second entry for it. */
	return recovery->unwalked <= 0 || give_up(recovery, "the pool has two entries for one row");
}

static bool
mend_groups(Recovery *recovery)
{
	IndexHandle *handle = recovery->handle;
	const IndexEntry *entry = &recovery->entries.entry;

	handle_begin(handle, recovery->index);
	if (!survived(recovery, handle->method->ops->sweep(&handle->index, &recovery->sweep)))
		return false;
	rewind_to_differences(recovery);
	while (log_entries_next(&recovery->entries))
	{
		if (!pool_lacks(recovery, entry))
			continue;
		handle_begin(handle, recovery->index);
		if (!survived(recovery, handle->method->ops->insert(&handle->index, entry)))
			return false;
	}
	if (handle->index.wants_tidy)
		pool_request_tidy(&handle->pool);
	return log_was_whole(recovery);
}

static bool
run_recovery(Recovery *recovery)
{
	uint64 live = log_live_entries(&recovery->entries.log);
	uint64 to_compare = 0;
	uint64 to_mend = 0; /* at least */

	recovery->group_count =
		pg_nextpower2_64(Min(Max(live / ENTRIES_PER_GROUP, LEAST_GROUPS), MOST_GROUPS));
	recovery->groups = palloc0(recovery->group_count * sizeof(RowGroup));
	handle_begin(recovery->handle, recovery->index);
	if (!survived(recovery, recover_structure(recovery)))
		return false;
	while (log_entries_next(&recovery->entries))
		count_entry(recovery, &recovery->entries.entry, 1)->is_in_base |=
			!recovery->entries.is_in_tail;
	if (!log_was_whole(recovery))
		return false;
	for (uint32 i = 0; i < recovery->group_count; i++)
		if (recovery->groups[i].difference != 0)
		{
			to_compare += recovery->groups[i].size;
			to_mend += Max(abs(recovery->groups[i].lack), 1);
			recovery->base_differs |= recovery->groups[i].is_in_base;
		}
	if (to_mend > live / MOST_MENDED_SHARE + ALWAYS_MENDED ||
		to_compare > (uint64) maintenance_work_mem * 1024 / ROW_SET_BYTES_PER_ROW)
		return give_up(recovery, "the pool is far from its log");
	return to_mend == 0 || (match_entries(recovery) && mend_groups(recovery));
}

bool
recover_pool(IndexHandle *handle, Relation index)
{
	Recovery recovery = {.sweep.is_doomed = row_is_doomed, .handle = handle, .index = index};
	TimestampTz began = GetCurrentTimestamp();
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel recovery", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	LogState log;
	bool recovered;

	Assert(maintenance_lock_is_held(index));
	trust_close(handle, index);
	shared_drain(handle->tag);
	log = log_state(index);
	log_entries_begin(&recovery.entries, index, &log);
	recovered = run_recovery(&recovery);
	log_entries_end(&recovery.entries);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	if (recovered)
	{
		Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);

		trust_open(&handle->pool, &log, OPENED_BY_RECOVERY, began);
		UnlockReleaseBuffer(metapage);
	}
	return recovered;
}
