/*
 * The rows that a statement has changed in a table's partitions.  capture.c gathers them in each
 * partition's row trigger, and groups them in the next statement trigger.
 *
 * They stand in for the transition tables of a partitioned table, which cannot be trusted.  Those
 * lose a row that MERGE moves to another partition, and can hold an inserted row as it was before
 * routing: without its generated columns, or in the place of a row that MERGE updated later.
 * They do the same for a plain table on a server where merge_loses_transition_rows().
 */
#ifndef PMACCEL_LIVE_PARTITION_ROWS_H
#define PMACCEL_LIVE_PARTITION_ROWS_H

#include "utils/tuplestore.h"

#include "live/parts/registry.h"

/* In the layout of the view's table, with nulls for the columns that the view does not read. */
typedef struct PartitionRows
{
	TupleDesc columns;
	Tuplestorestate *taken;
	Tuplestorestate *added;
} PartitionRows;

/* The view must have a shape.  Either row may be NULL. */
extern void partition_rows_add(const LiveView *view, Relation partition, TupleTableSlot *taken,
							   TupleTableSlot *added);

/* Hands over what this subtransaction has gathered, or NULL.  Call partition_rows_free() on it. */
extern PartitionRows *partition_rows_claim(Oid view);
extern void partition_rows_free(PartitionRows *rows);

#endif
