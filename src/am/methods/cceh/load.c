/*
 * The bulk build of a cceh index, for CREATE INDEX and for a rebuild.  am/repair/draft.c calls it
 * through Method.build_begin, build_add and build_finish.  The entries come in the order of their
 * hashes.  It checks uniqueness among those with equal hashes, and fills segments.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/methods/cceh/callbacks.h"
#include "am/methods/cceh/row_key.h"
#include "am/pools/handle.h"
#include "am/unique.h"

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
	CcehBuilder *builder;
	HashGroup group;
} Load;

void *
cceh_load_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	const CcehOptions *options = (const CcehOptions *) index->rd_options;
	int fill_percent = options != NULL ? options->fillfactor : CCEH_DEFAULT_FILL_PERCENT;
	Load *load = palloc(sizeof(Load));

	*load = (Load){
		.target = target, .index = index, .builder = cceh_build_begin(target, count, fill_percent)};
	if (info != NULL && info->ii_Unique)
		load->group.memory = AllocSetContextCreate(CurrentMemoryContext, "cceh unique build",
												   ALLOCSET_DEFAULT_SIZES);
	return load;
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
	 * build_add() runs in an epoch.  Leave it while we run index expressions and operators,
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

PoolStatus
cceh_load_add(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;

	if (load->group.memory != NULL && alive && !is_surely_exempt(load, entry))
		check_unique(load, entry);
	return cceh_build_add(load->builder, entry);
}

PoolStatus
cceh_load_finish(void *state)
{
	return cceh_build_finish(((Load *) state)->builder);
}
