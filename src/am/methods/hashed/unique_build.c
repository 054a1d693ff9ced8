/*
 * Compares the keys of the live rows that share a hash; see unique_build.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/methods/hashed/row_key.h"
#include "am/methods/hashed/unique_build.h"
#include "am/pools/handle.h"
#include "am/unique.h"

/* The live rows of the latest hash.  The table is read only once there are two. */
typedef struct HashGroup
{
	MemoryContext memory;
	uint64 hash;
	RowId unread; /* the first row, until its key has been read; then zero */
	List *keys;   /* distinct RowKeys */
} HashGroup;

struct UniqueBuild
{
	const FieldLayout *layout;
	Relation index;
	HashGroup group;
};

HashedLoad *
hashed_load_begin(void *builder, PoolIndex *target, Relation index, const IndexInfo *info)
{
	HashedLoad *load = palloc0(sizeof(HashedLoad));

	load->builder = builder;
	if (info == NULL || !info->ii_Unique)
		return load;
	load->unique = palloc(sizeof(UniqueBuild));
	*load->unique = (UniqueBuild){.layout = target->shape, .index = index};
	load->unique->group.memory =
		AllocSetContextCreate(CurrentMemoryContext, "hashed unique build", ALLOCSET_DEFAULT_SIZES);
	return load;
}

/*
 * Reads a row's key, and compares it with those of the group.  In a concurrent build the row may
 * have died since it was scanned, and then it conflicts with none.
 */
static void
compare_with_group(UniqueBuild *build, Relation heap, RowId row)
{
	HeapTuple tuple = row_key_fetch(heap, row, SnapshotSelf, NULL);
	RowKey key;
	ListCell *cell;

	if (tuple == NULL)
		return;
	row_key_form(heap, build->index, tuple, &key);
	foreach(cell, build->group.keys)
		if (row_key_equals(build->layout, lfirst(cell), key.values, key.isnull))
		{
			unique_refuse_build(build->index, key.values, key.isnull);
			return;
		}
	build->group.keys = lappend(build->group.keys, memcpy(palloc(sizeof(key)), &key, sizeof(key)));
}

/* Without floats, a flag can only stand for a NULL. */
static bool
is_surely_exempt(const UniqueBuild *build, const IndexEntry *entry)
{
	return entry->flag && !build->layout->has_floats &&
		   !build->index->rd_index->indnullsnotdistinct;
}

void
unique_build_add(UniqueBuild *build, const IndexEntry *entry)
{
	HashGroup *group = &build->group;
	IndexHandle *handle;
	MemoryContext caller;
	Relation heap;

	if (is_surely_exempt(build, entry))
		return;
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
	handle = handle_get(build->index);
	Assert(handle_in_epoch(handle));
	handle_end(handle, build->index, POOL_OK);
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(group->memory);
	heap = table_open(build->index->rd_index->indrelid, NoLock);
	if (group->unread != 0)
		compare_with_group(build, heap, group->unread);
	group->unread = 0;
	compare_with_group(build, heap, entry->row);
	table_close(heap, NoLock);
	MemoryContextSwitchTo(caller);
	handle_begin(handle, build->index);
}
