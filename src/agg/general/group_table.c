/*
 * A hash table of groups and their transition states, for grouper_general.c.
 *
 * It is PostgreSQL's TupleHashTable, and it admits groups by HashAggregate's rule: until its memory
 * passes work_mem * hash_mem_multiplier.  So a grouping that HashAggregate does in memory is done
 * in memory here too, and otherwise only rows that HashAggregate would spill go on to the tree.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "agg/general/group_table.h"
#include "common/compat.h"

#define FIRST_BUCKETS 64

/*
 * Memory contexts grow a block at a time, and ours do not take theirs at the same moments as
 * HashAggregate's.  This much is added to the limit, so that we are never the first to be full.
 */
#define SLACK_DIVISOR 16
#define SLACK_BYTES ((size_t) 16 << 10)

/* Small blocks keep the unused end of the last one well within that slack. */
#define BLOCK_DIVISOR 128

GroupTable *
group_table_create(PlanState *node, const Keys *keys, TupleDesc columns, size_t states_size,
				   double capacity, MemoryContext scratch)
{
	GroupTable *table = palloc0(sizeof(GroupTable));
	AttrNumber *numbers = palloc(keys->count * sizeof(AttrNumber));
	Oid *equalities = palloc(keys->count * sizeof(Oid));
	Oid *collations = palloc(keys->count * sizeof(Oid));
	FmgrInfo *hashes = palloc(keys->count * sizeof(FmgrInfo));
	size_t limit = get_hash_memory_limit();
	size_t block = Min(pg_prevpower2_size_t(limit / BLOCK_DIVISOR), ALLOCSET_DEFAULT_MAXSIZE);

	for (int i = 0; i < keys->count; i++)
	{
		numbers[i] = (AttrNumber) (i + 1);
		equalities[i] = keys->items[i].equal.fn_oid;
		collations[i] = keys->items[i].collation;
		fmgr_info_copy(&hashes[i], &keys->items[i].hash, CurrentMemoryContext);
	}
	table->wanted = ExecInitExtraTupleSlot(node->state, columns, &TTSOpsVirtual);
	table->found = ExecInitExtraTupleSlot(node->state, columns, &TTSOpsMinimalTuple);
	table->states_size = states_size;
	table->capacity = capacity;

	/*
	 * A child that is itself a hash table returns rows in the order of their hashes, and filling
	 * simplehash in that order makes long chains of collisions.  So each node hashes differently.
	 */
	table->salt = murmurhash32(node->plan->plan_node_id);
	table->memory = AllocSetContextCreate(CurrentMemoryContext, "CBT table", ALLOCSET_SMALL_SIZES);
	table->tuples = create_tuple_context(table->memory, "CBT table tuples",
										 Max(block, ALLOCSET_DEFAULT_INITSIZE));
	table->state_values = CreateWorkExprContext(node->state);
	table->memory_limit = limit + limit / SLACK_DIVISOR + SLACK_BYTES;
	table->groups = build_tuple_hash_table(
		node, columns, &TTSOpsVirtual, keys->count, numbers, equalities, hashes, collations,
		FIRST_BUCKETS, states_size, table->memory, table->tuples, scratch, false);
	return table;
}

size_t
group_table_memory(const GroupTable *table)
{
	return MemoryContextMemAllocated(table->memory, true) +
		   MemoryContextMemAllocated(table->state_values->ecxt_per_tuple_memory, true);
}

void *
group_table_find(GroupTable *table, const Datum *values, const bool *nulls, uint64 hash,
				 bool *is_new)
{
	TupleTableSlot *wanted = ExecClearTuple(table->wanted);
	TupleHashEntry entry;

	for (int i = 0; i < wanted->tts_tupleDescriptor->natts; i++)
	{
		wanted->tts_values[i] = values[i];
		wanted->tts_isnull[i] = nulls[i];
	}
	ExecStoreVirtualTuple(wanted);

	/* keys_hash() clears the low bits, so the table takes the high ones. */
	*is_new = false;
	entry = LookupTupleHashEntryHash(table->groups, wanted, table->is_full ? NULL : is_new,
									 murmurhash32((uint32) (hash >> 32) ^ table->salt));
	if (entry == NULL)
		return NULL;
	if (*is_new)
	{
		allocate_additional(table->groups, entry, table->states_size);
		table->is_full = table->groups->hashtab->members >= table->capacity ||
						 group_table_memory(table) > table->memory_limit;
	}
	return TupleHashEntryGetAdditional(table->groups, entry);
}

void
group_table_rewind(GroupTable *table)
{
	ResetTupleHashIterator(table->groups, &table->iterator);
}

void *
group_table_read(GroupTable *table, Datum *values, bool *nulls)
{
	TupleHashEntry entry = ScanTupleHashTable(table->groups, &table->iterator);
	TupleTableSlot *found = table->found;

	if (entry == NULL)
		return NULL;
	slot_getallattrs(ExecStoreMinimalTuple(entry->firstTuple, found, false));
	memcpy(values, found->tts_values, found->tts_nvalid * sizeof(Datum));
	memcpy(nulls, found->tts_isnull, found->tts_nvalid * sizeof(bool));
	return TupleHashEntryGetAdditional(table->groups, entry);
}

void
group_table_reset(GroupTable *table)
{
	/* This also runs the callbacks that transition functions gave to AggRegisterCallback(). */
	ReScanExprContext(table->state_values);
	ResetTupleHashTable(table->groups);
	MemoryContextReset(table->tuples);
	table->is_full = false;
}
