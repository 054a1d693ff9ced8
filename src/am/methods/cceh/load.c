/*
 * The bulk build of a cceh index, for CREATE INDEX and for a rebuild.  am/repair/draft.c calls it
 * through Method.build_begin, build_add and build_finish.  It sorts the entries by hash, checks
 * uniqueness among those with equal hashes, and fills segments.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/methods/cceh/callbacks.h"
#include "am/methods/cceh/row_key.h"
#include "am/methods/load_progress.h"
#include "am/pools/handle.h"
#include "am/sort/sorter.h"
#include "am/unique.h"

/*
 * Release 1.0 stored PostgreSQL's hash even for a FIELD_OWN_HASH, where a lookup would not find it
 * now.  A build of such an index sets this root, which the structure does not use, and so a pool
 * without it is known to need a rebuild.
 */
#define OWN_HASH_ROOT (POOL_ROOTS - 1)

/* The live rows of the latest hash.  The table is read only once there are two. */
typedef struct HashGroup
{
	MemoryContext memory; /* NULL unless uniqueness is checked */
	uint64 hash;
	RowId unread; /* the first row, until its key has been read; then zero */
	List *keys;   /* distinct RowKeys */
} HashGroup;

typedef struct Load
{
	PoolIndex *target;
	Relation index;
	Sorter *sorter;
	LoadProgress progress;
	CcehBuilder *builder;
	PoolStatus status;
	HashGroup group;
} Load;

void *
cceh_load_begin(PoolIndex *target, Relation index, const IndexInfo *info)
{
	Load *load = palloc(sizeof(Load));

	*load = (Load){.target = target,
				   .index = index,
				   .progress.is_shown = info != NULL,
				   .sorter = sorter_begin(index, NULL)};
	if (info == NULL || !info->ii_Unique)
		return load;
	unique_warn_of_limits(index, info);
	load->group.memory =
		AllocSetContextCreate(CurrentMemoryContext, "cceh unique build", ALLOCSET_DEFAULT_SIZES);
	return load;
}

void
cceh_load_add(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;

	load->progress.added++;
	sorter_add(load->sorter, entry, alive);
}

/*
 * Reads a row's key, and compares it with those of the group.  In a concurrent build the row may
 * have died since it was scanned, and then it conflicts with none.
 */
static void
compare_with_group(Load *load, Relation heap, RowId row)
{
	HeapTuple tuple = row_key_fetch(heap, row, SnapshotSelf);
	RowKey key;
	ListCell *cell;

	if (tuple == NULL)
		return;
	row_key_form(heap, load->index, tuple, &key);
	foreach(cell, load->group.keys)
		if (row_key_equals(load->target->shape, lfirst(cell), key.values, key.isnull))
		{
			unique_refuse_build(load->index, key.values, key.isnull);
			return;
		}
	load->group.keys = lappend(load->group.keys, memcpy(palloc(sizeof(key)), &key, sizeof(key)));
}

/* Without floats, a flag can only stand for a NULL. */
static bool
is_surely_exempt(const Load *load, const IndexEntry *entry)
{
	const FieldLayout *layout = load->target->shape;

	return entry->flag && !layout->has_floats && !load->index->rd_index->indnullsnotdistinct;
}

static void
check_unique(Load *load, const IndexEntry *entry)
{
	HashGroup *group = &load->group;
	IndexHandle *handle;
	MemoryContext caller;
	Relation heap;

	if (likely(entry->prefix != group->hash) || (group->unread == 0 && group->keys == NIL))
	{
		if (!group->memory->isReset)
			MemoryContextReset(group->memory);
		*group = (HashGroup){group->memory, entry->prefix, entry->row, NIL};
		return;
	}

	/*
	 * build_finish() runs in an epoch.  Leave it while we run index expressions and operators,
	 * which may use other indexes.  The pool is private, so nothing in it changes meanwhile.
	 */
	handle = handle_get(load->index);
	Assert(handle_in_epoch(handle));
	handle_end(handle, load->index, POOL_OK);
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(group->memory);
	heap = table_open(load->index->rd_index->indrelid, NoLock);
	if (group->unread != 0)
		compare_with_group(load, heap, group->unread);
	group->unread = 0;
	compare_with_group(load, heap, entry->row);
	table_close(heap, NoLock);
	MemoryContextSwitchTo(caller);
	handle_begin(handle, load->index);
}

static void
write_entry(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;

	if (load->group.memory != NULL && alive && !is_surely_exempt(load, entry))
		check_unique(load, entry);
	if (load->status == POOL_OK)
		load->status = cceh_build_add(load->builder, entry);
	load_progress_step(&load->progress, load->target->pool);
}

PoolStatus
cceh_load_finish(void *state)
{
	Load *load = state;
	const CcehOptions *options = (const CcehOptions *) load->index->rd_options;
	int fill_percent = options != NULL ? options->fillfactor : CCEH_DEFAULT_FILL_PERCENT;

	load_progress_show(&load->progress);
	load->builder = cceh_build_begin(load->target, (uint64) load->progress.added, fill_percent);
	sorter_drain(load->sorter, write_entry, load);
	POOL_TRY(load->status);
	if (((const FieldLayout *) load->target->shape)->has_own_hash)
		pool_commit_root(load->target->pool, OWN_HASH_ROOT, 1);
	return cceh_build_finish(load->builder);
}

bool
cceh_is_outdated(const PoolIndex *index)
{
	return ((const FieldLayout *) index->shape)->has_own_hash &&
		   pool_root(index->pool, OWN_HASH_ROOT) == 0;
}
