/*
 * Opens the partitions of an upsert ahead of the executor; see partition_scout.h.
 *
 * ExecFindPartition() opens a partition and its indexes at the first row that goes there, and no
 * hook lies between.  So we take each row from the upsert's input first, and a *scout* routes it as
 * COPY would, which asks nothing of the indexes.  If the row leads to a new partition with a unique
 * index of ours, we call the upsert's own routing for it, while that index passes for a btree.  The
 * executor then finds the partition open.
 *
 * Routing twice takes time, so a backend that runs many such upserts looks whether the database has
 * a unique index of ours at all, and does without scouts for as long as it has none.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opclass.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/hooks/partition_scout.h"
#include "am/pools/method.h"
#include "common/compat.h"
#include "common/shared.h"

/* A census reads all of pg_index, which takes no longer than scouting for about so many rows. */
#define ROWS_BEFORE_CENSUS 1000

typedef struct Scout
{
	dlist_node link;
	ModifyTableState *upsert;
	ExecProcNodeMtd next_row; /* the input's own function */
	MemoryContextCallback at_end;

	/* NULL until there is a row to route. */
	ModifyTableState *like_copy;
	PartitionTupleRouting *routing;
} Scout;

/* Those of this backend's queries that have started and not ended. */
static dlist_head scouts = DLIST_STATIC_INIT(scouts);

static struct
{
	uint32 rows_before; /* zero if the census is current */
	uint32 generation;  /* SharedState.any_generation, which a unique index's build advances */
	bool found_any;
} census = {.rows_before = ROWS_BEFORE_CENSUS};

static void
outdate_census(Datum unused, int cache, uint32 hash)
{
	census.rows_before = ROWS_BEFORE_CENSUS;
}

static bool
may_be_ours(Oid class)
{
	HeapTuple row = SearchSysCache1(CLAOID, ObjectIdGetDatum(class));
	bool may_be = row == NULL || ((Form_pg_opclass) GETSTRUCT(row))->opcmethod != BTREE_AM_OID;

	if (row != NULL)
		ReleaseSysCache(row);
	return may_be;
}

/* The dirty snapshot also finds an index that is being built. */
static bool
database_has_our_unique_index(void)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	SnapshotData dirty;
	SysScanDesc scan;
	HeapTuple row;
	bool found = false;

	InitDirtySnapshot(dirty);
	scan = systable_beginscan(catalog, InvalidOid, false, &dirty, 0, NULL);
	while (!found && (row = systable_getnext(scan)) != NULL)
	{
		bool is_null;
		Datum classes =
			heap_getattr(row, Anum_pg_index_indclass, RelationGetDescr(catalog), &is_null);

		found = ((Form_pg_index) GETSTRUCT(row))->indisunique &&
				may_be_ours(((oidvector *) DatumGetPointer(classes))->values[0]);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

static bool
row_needs_scout(void)
{
	if (census.generation != shared->any_generation)
		census.rows_before = ROWS_BEFORE_CENSUS;
	census.generation = shared->any_generation;
	if (census.rows_before > 0 && --census.rows_before == 0)
	{
		/* In case of an error. */
		census.found_any = true;
		census.found_any = database_has_our_unique_index();
	}
	return census.rows_before > 0 || census.found_any;
}

/* FreeExecutorState() calls this.  After an error, the resource owner closes the partitions. */
static void
close_partitions(Datum argument)
{
	Scout *scout = (Scout *) DatumGetPointer(argument);

	ExecCleanupTupleRouting(scout->like_copy, scout->routing);
}

static void
begin_routing(Scout *scout)
{
	EState *query = scout->upsert->ps.state;
	ResultRelInfo *root = scout->upsert->rootResultRelInfo;
	MemoryContext caller = MemoryContextSwitchTo(query->es_query_cxt);

	scout->like_copy = makeNode(ModifyTableState);
	scout->like_copy->ps.state = query;
	scout->like_copy->operation = CMD_INSERT;
	scout->like_copy->mt_nrels = 1;
	scout->like_copy->resultRelInfo = scout->like_copy->rootResultRelInfo = root;
	scout->routing = ExecSetupPartitionTupleRouting(query, root->ri_RelationDesc);
	RegisterExprContextCallback(CreateExprContext(query), close_partitions, PointerGetDatum(scout));
	MemoryContextSwitchTo(caller);
}

/* Returns the row's partition if no earlier row has gone there, or else NULL. */
static ResultRelInfo *
find_new_partition(Scout *scout, TupleTableSlot *row)
{
	EState *query = scout->upsert->ps.state;
	int known = list_length(query->es_tuple_routing_result_relations);
	ResultRelInfo *partition;

	if (scout->routing == NULL)
		begin_routing(scout);
	partition = ExecFindPartition(scout->like_copy, scout->like_copy->rootResultRelInfo,
								  scout->routing, row, query);
	if (list_length(query->es_tuple_routing_result_relations) == known)
		return NULL;

	/* Triggers and EXPLAIN must find only the upsert's own partitions there. */
	query->es_tuple_routing_result_relations =
		list_truncate(query->es_tuple_routing_result_relations, known);
	return partition;
}

/*
 * A read of the catalogs could reload an index, and undo its disguise too early.  So look up now
 * what BuildSpeculativeIndexInfo() will want.
 */
static void
cache_equality_operators(Relation index)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		(void) get_opcode(get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
											  index->rd_opcintype[i], BTEqualStrategyNumber));
}

static void
open_for_upsert(ModifyTableState *upsert, const ResultRelInfo *partition, TupleTableSlot *row)
{
	RelationPtr indexes = partition->ri_IndexRelationDescs;
	Oid *methods = MemoryContextAlloc(GetPerTupleMemoryContext(upsert->ps.state),
									  partition->ri_NumIndices * sizeof(Oid));

	for (int i = 0; i < partition->ri_NumIndices; i++)
	{
		methods[i] = indexes[i]->rd_rel->relam;
		if (indexes[i]->rd_index->indisunique &&
			(methods[i] == BTREE_AM_OID || method_of(indexes[i]) != NULL))
			cache_equality_operators(indexes[i]);
	}
	PG_TRY();
	{
		for (int i = 0; i < partition->ri_NumIndices; i++)
			if (indexes[i]->rd_index->indisunique && method_of(indexes[i]) != NULL)
				indexes[i]->rd_rel->relam = BTREE_AM_OID;
		ExecFindPartition(upsert, upsert->rootResultRelInfo, upsert->mt_partition_tuple_routing,
						  row, upsert->ps.state);
	}
	PG_FINALLY();
	{
		for (int i = 0; i < partition->ri_NumIndices; i++)
			indexes[i]->rd_rel->relam = methods[i];
	}
	PG_END_TRY();
}

static Scout *
scout_of(const PlanState *input)
{
	dlist_iter position;

	dlist_foreach(position, &scouts)
	{
		Scout *scout = dlist_container(Scout, link, position.cur);

		if (outerPlanState(scout->upsert) == input)
			return scout;
	}
	elog(ERROR, "the upsert has no partition scout");
}

/* The input of an INSERT has the columns of its table, in their order. */
static TupleTableSlot *
next_row(PlanState *input)
{
	Scout *scout = scout_of(input);
	TupleTableSlot *row = scout->next_row(input);
	ResultRelInfo *partition;

	if (!TupIsNull(row) && row_needs_scout() &&
		(partition = find_new_partition(scout, row)) != NULL)
		open_for_upsert(scout->upsert, partition, row);
	return row;
}

static void
forget(void *argument)
{
	dlist_delete(&((Scout *) argument)->link);
}

void
partition_scout_attach(ModifyTableState *upsert)
{
	PlanState *input = outerPlanState(upsert);
	Scout *scout;

	/* The library also runs in databases that lack the extension. */
	if (!SearchSysCacheExists1(AMNAME, CStringGetDatum("b3tree")))
		return;
	scout = palloc0(sizeof(Scout));
	scout->upsert = upsert;
	scout->next_row = input->ExecProcNodeReal;
	scout->at_end = (MemoryContextCallback){.func = forget, .arg = scout};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &scout->at_end);
	dlist_push_head(&scouts, &scout->link);
	ExecSetExecProcNode(input, next_row);
}

void
partition_scout_init(void)
{
	CacheRegisterSyscacheCallback(INDEXRELID, outdate_census, 0);
}
