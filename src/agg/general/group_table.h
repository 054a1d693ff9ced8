/*
 * A hash table of groups and their transition states, in front of the tree.  grouper_general.c uses
 * it for aggregates that have no fast path.
 */
#ifndef PMACCEL_AGG_GROUP_TABLE_H
#define PMACCEL_AGG_GROUP_TABLE_H

#include "agg/records/keys.h"

typedef struct GroupTable
{
	TupleHashTable groups;
	TupleHashIterator iterator;
	TupleTableSlot *wanted; /* a row's grouping columns, while they are looked up */
	TupleTableSlot *found;  /* a group's, while they are read */
	size_t states_size;
	uint32 salt;

	MemoryContext memory;      /* the buckets, and the parent of the next */
	MemoryContext tuples;      /* each group's columns and its array of states */
	ExprContext *state_values; /* the aggregate context, for what the states point to */
	size_t memory_limit;
	double capacity; /* the most groups */
	bool is_full;    /* no group may be added */
} GroupTable;

/* A group has the given columns, of which the keys are the first.  "scratch" is reset often. */
extern GroupTable *group_table_create(PlanState *node, const Keys *keys, TupleDesc columns,
									  size_t states_size, double capacity, MemoryContext scratch);

/*
 * Returns the states of the group that has these columns, whose keys have this hash.  Adds the
 * group if it is new, and then leaves its states for the caller to initialize.  Returns NULL if the
 * group is new and the table is full.
 */
extern void *group_table_find(GroupTable *table, const Datum *values, const bool *nulls,
							  uint64 hash, bool *is_new);

/* Call before the first group_table_read(), and again to read the groups once more. */
extern void group_table_rewind(GroupTable *table);

/* Returns the next group's states and copies out its columns, or returns NULL at the end. */
extern void *group_table_read(GroupTable *table, Datum *values, bool *nulls);

extern size_t group_table_memory(const GroupTable *table);
extern void group_table_reset(GroupTable *table);

#endif
