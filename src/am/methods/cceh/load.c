/*
 * The bulk build of a cceh index: sort by hash, check uniqueness, and fill segments.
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
typedef struct Namesakes
{
	MemoryContext memory; /* NULL unless uniqueness is checked */
	uint64 hash;
	RowId unread; /* or zero */
	List *keys;   /* distinct RowKeys */
} Namesakes;

typedef struct Load
{
	PoolIndex *target;
	Relation index;
	Sorter *sorter;
	LoadProgress progress;
	CcehBuilder *builder;
	PoolStatus status;
	Namesakes namesakes;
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
	load->namesakes.memory =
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

/* In a concurrent build the row may have died since, and then it conflicts with none. */
static void
compare_with_namesakes(Load *load, Relation heap, RowId row)
{
	HeapTuple tuple = row_key_fetch(heap, row, SnapshotSelf);
	RowKey key;
	ListCell *cell;

	if (tuple == NULL)
		return;
	row_key_form(heap, load->index, tuple, &key);
	foreach(cell, load->namesakes.keys)
		if (row_key_equals(load->target->shape, lfirst(cell), key.values, key.isnull))
		{
			unique_refuse_build(load->index, key.values, key.isnull);
			return;
		}
	load->namesakes.keys =
		lappend(load->namesakes.keys, memcpy(palloc(sizeof(key)), &key, sizeof(key)));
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
	Namesakes *namesakes = &load->namesakes;
	IndexHandle *handle;
	MemoryContext caller;
	Relation heap;

	if (likely(entry->prefix != namesakes->hash) ||
		(namesakes->unread == 0 && namesakes->keys == NIL))
	{
		if (!namesakes->memory->isReset)
			MemoryContextReset(namesakes->memory);
		*namesakes = (Namesakes){namesakes->memory, entry->prefix, entry->row, NIL};
		return;
	}
	handle = handle_get(load->index);
	handle_end(handle, load->index, POOL_OK);
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(namesakes->memory);
	heap = table_open(load->index->rd_index->indrelid, NoLock);
	if (namesakes->unread != 0)
		compare_with_namesakes(load, heap, namesakes->unread);
	namesakes->unread = 0;
	compare_with_namesakes(load, heap, entry->row);
	table_close(heap, NoLock);
	MemoryContextSwitchTo(caller);
	handle_begin(handle, load->index);
}

static void
write_entry(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;

	if (load->namesakes.memory != NULL && alive && !is_surely_exempt(load, entry))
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
