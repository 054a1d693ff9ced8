/*
 * Keeps the changed rows of partitions until their statement ends; see partition_rows.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "live/parts/partition_rows.h"
#include "live/states/tally.h"

typedef struct Gathering
{
	PartitionRows rows; /* first, for partition_rows_free() */
	dlist_node link;
	Oid view; /* InvalidOid once it is claimed */
	SubTransactionId subtransaction;
	MemoryContext memory;
	MemoryContextCallback on_reset;
	Datum *values;
	bool *nulls;

	/* The partition of the last row, and its number for each column that the view reads. */
	Oid partition;
	AttrNumber *sources;
} Gathering;

/* Each leaves the list when its memory goes, and so when its subtransaction aborts. */
static dlist_head gatherings = DLIST_STATIC_INIT(gatherings);

static void
unlink_gathering(void *gathering)
{
	dlist_delete(&((Gathering *) gathering)->link);
}

static Gathering *
find_gathering(Oid view)
{
	dlist_iter each;

	dlist_foreach(each, &gatherings)
	{
		Gathering *gathering = dlist_container(Gathering, link, each.cur);

		if (gathering->view == view && gathering->subtransaction == GetCurrentSubTransactionId())
			return gathering;
	}
	return NULL;
}

/* A writer to a partition has not locked the table, so we go by the catalogs. */
static TupleDesc
describe_columns(const Shape *shape)
{
	TupleDesc columns;
	int count = 0;
	ListCell *cell;

	foreach(cell, shape->columns)
		count = Max(count, lfirst_int(cell));
	columns = CreateTemplateTupleDesc(count);
	for (int column = 1; column <= count; column++)
		TupleDescInitEntry(columns, column, NULL,
						   list_member_int(shape->columns, column)
							   ? get_atttype(shape->table, (AttrNumber) column)
							   : INT4OID,
						   -1, 0);
	return columns;
}

static Gathering *
begin_gathering(const LiveView *view)
{
	MemoryContext memory =
		AllocSetContextCreate(CurTransactionContext, "live view rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	ResourceOwner resources = CurrentResourceOwner;
	TupleDesc columns = describe_columns(view->shape);
	Gathering *gathering = palloc(sizeof(Gathering));

	*gathering = (Gathering){.rows.columns = columns,
							 .view = view->view,
							 .subtransaction = GetCurrentSubTransactionId(),
							 .memory = memory,
							 .on_reset = {unlink_gathering, gathering},
							 .values = palloc0(sizeof(Datum) * columns->natts),
							 .nulls = palloc(sizeof(bool) * columns->natts),
							 .sources = palloc(sizeof(AttrNumber) * columns->natts)};
	memset(gathering->nulls, true, sizeof(bool) * columns->natts);
	CurrentResourceOwner = CurTransactionResourceOwner;
	gathering->rows.taken = tuplestore_begin_heap(false, false, work_mem);
	gathering->rows.added = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = resources;
	dlist_push_head(&gatherings, &gathering->link);
	MemoryContextRegisterResetCallback(memory, &gathering->on_reset);
	MemoryContextSwitchTo(caller);
	return gathering;
}

static void
put_row(Gathering *gathering, const Shape *shape, TupleTableSlot *row, Tuplestorestate *store)
{
	ListCell *cell;

	if (row == NULL)
		return;
	foreach(cell, shape->columns)
	{
		int i = lfirst_int(cell) - 1;

		gathering->values[i] = slot_getattr(row, gathering->sources[i], &gathering->nulls[i]);
	}
	tuplestore_putvalues(store, gathering->rows.columns, gathering->values, gathering->nulls);
}

void
partition_rows_add(const LiveView *view, Relation partition, TupleTableSlot *taken,
				   TupleTableSlot *added)
{
	Gathering *gathering = find_gathering(view->view);
	const Shape *shape = view->shape;
	ListCell *cell;

	if (gathering == NULL)
		gathering = begin_gathering(view);
	if (gathering->partition != RelationGetRelid(partition))
	{
		foreach(cell, shape->columns)
			gathering->sources[lfirst_int(cell) - 1] =
				column_in_partition(shape, (AttrNumber) lfirst_int(cell), partition);
		gathering->partition = RelationGetRelid(partition);
	}
	put_row(gathering, shape, taken, gathering->rows.taken);
	put_row(gathering, shape, added, gathering->rows.added);
}

PartitionRows *
partition_rows_claim(Oid view)
{
	Gathering *gathering = find_gathering(view);

	if (gathering == NULL)
		return NULL;
	gathering->view = InvalidOid;
	return &gathering->rows;
}

void
partition_rows_free(PartitionRows *rows)
{
	tuplestore_end(rows->taken);
	tuplestore_end(rows->added);
	MemoryContextDelete(((Gathering *) rows)->memory);
}
