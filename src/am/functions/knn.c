/*
 * The SQL function pmaccel_knn().  It checks its arguments, and chooses between two ways to answer.
 * knn_pools.c searches the indexes directly, with many queries in one pass.  Where that would be
 * wrong or is impossible, knn_queries.c runs an ordinary query for each vector.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "am/functions/arguments.h"
#include "am/functions/knn.h"
#include "am/methods/sstree/round.h"
#include "am/methods/sstree/sstree_method.h"
#include "am/methods/sstree/validate.h"
#include "am/pools/trust.h"
#include "common/shared.h"

PG_FUNCTION_INFO_V1(pmaccel_knn);

enum
{
	INDEX_ARGUMENT,
	QUERIES_ARGUMENT,
	K_ARGUMENT,
	METRIC_ARGUMENT
};

void
knn_put(const KnnCall *call, uint32 query, uint32 position, const KnnMatch *match)
{
	Datum values[] = {Int32GetDatum((int32) query + 1), Int32GetDatum((int32) position + 1),
					  ObjectIdGetDatum(match->table), PointerGetDatum(&match->tid),
					  Float8GetDatum(sstree_rank_distance(match->rank))};
	bool isnull[] = {false, false, false, false, match->rank == SSTREE_RANK_NULL};

	tuplestore_putvalues(call->result->setResult, call->result->setDesc, values, isnull);
}

static void
refuse_relation(Oid relation)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not an sstree index", get_rel_name(relation)));
}

/* Lock order: the table, and then the index, as everywhere in PostgreSQL. */
static void
open_relations(KnnCall *call, Oid index)
{
	Oid table = table_of_argument(index);

	if (!OidIsValid(table))
		refuse_relation(index);
	call->table = table_open(table, AccessShareLock);
	call->index = index_open(index, AccessShareLock);
	if (!is_sstree_index(call->index) ||
		!vector_type_find(call->index->rd_opcintype[0], &call->type))
		refuse_relation(index);
	if (!call->index->rd_index->indisvalid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" is not valid", RelationGetRelationName(call->index)));
}

/* Without a name, the first of the distances that the index has. */
static SstreeMetric
choose_metric(Relation index, const char *name)
{
	uint32 metrics = sstree_index_metrics(index);

	for (int metric = 0; metric < METRICS; metric++)
		if ((name == NULL || strcmp(name, metric_operator_name(metric)) == 0) &&
			(metrics >> metric & 1))
			return metric;
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("index \"%s\" does not order by \"%s\"", RelationGetRelationName(index),
			   name != NULL ? name : metric_operator_name(SSTREE_EUCLIDEAN)),
		errhint("Name an operator of its operator class, such as \"<->\", \"<=>\" or \"<#>\"."));
}

static void
read_queries(KnnCall *call, ArrayType *array)
{
	const double *wide = (const double *) ARR_DATA_PTR(array);
	uint32 dimensions;

	if (ARR_NDIM(array) > 2)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("the queries must be an array of vectors"),
				errdetail("The array has %d dimensions.", ARR_NDIM(array)));
	if (array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a vector must not contain NULL"));
	if (ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) == 0)
		return;
	dimensions = ARR_DIMS(array)[ARR_NDIM(array) - 1];
	if (dimensions > SSTREE_MAX_DIMENSIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a query has %u dimensions, and the limit is %d", dimensions,
					   SSTREE_MAX_DIMENSIONS));
	call->query_count = ARR_NDIM(array) == 2 ? ARR_DIMS(array)[0] : 1;
	call->query_size = sstree_vector_size(&call->type.shape, dimensions);
	call->queries = palloc((size_t) call->query_count * call->query_size);
	for (uint32 i = 0; i < call->query_count; i++)
		call->type.convert(&call->type, wide + (size_t) i * dimensions, dimensions,
						   knn_query(call, i));
}

/*
 * A direct search bypasses the executor's checks, so it is only for a user who would pass them all.
 * Anyone else gets the ordinary queries, where the executor applies row security or refuses.
 */
static bool
may_see_every_row(Oid table)
{
	Datum has_usage =
		DirectFunctionCall2(has_schema_privilege_id, ObjectIdGetDatum(get_rel_namespace(table)),
							CStringGetTextDatum("USAGE"));

	return DatumGetBool(has_usage) &&
		   pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
}

/*
 * Would the planner use this index?  One that was built over broken HOT chains is wrong for
 * snapshots older than itself.
 */
static bool
can_serve(Relation table, Relation index)
{
	return index->rd_index->indisvalid && RelationIsScannable(table) &&
		   (!RecoveryInProgress() || trust_examine(handle_get(index), index) == VERDICT_READY) &&
		   (!index->rd_index->indcheckxmin ||
			TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								  TransactionXmin));
}

static Oid
find_part_of_index(Relation table, Relation whole)
{
	ListCell *cell;

	if (RelationGetRelid(table) == whole->rd_index->indrelid)
		return RelationGetRelid(whole);
	foreach(cell, RelationGetIndexList(table))
		if (list_member_oid(get_partition_ancestors(lfirst_oid(cell)), RelationGetRelid(whole)))
			return lfirst_oid(cell);
	return InvalidOid;
}

/*
 * Returns false if some rows are in no usable part of the index.  A foreign partition has no index.
 * Neither does an inheritance parent's index cover its children, whose own indexes may differ or be
 * missing, and whose rows an extension may keep elsewhere.
 */
static bool
open_partitions(const KnnCall *call, List **partitions)
{
	Oid root = RelationGetRelid(call->table);
	bool is_partitioned = call->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	List *tables =
		is_partitioned ? find_all_inheritors(root, AccessShareLock, NULL) : list_make1_oid(root);
	ListCell *cell;

	if (!is_partitioned && find_inheritance_children(root, NoLock) != NIL)
		return false;
	foreach(cell, tables)
	{
		KnnPartition *partition;
		Oid index;

		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			continue;
		partition = palloc0(sizeof(KnnPartition));
		*partitions = lappend(*partitions, partition);
		partition->table = table_open(lfirst_oid(cell), NoLock);
		index = find_part_of_index(partition->table, call->index);
		if (!OidIsValid(index))
			return false;
		partition->index = index_open(index, AccessShareLock);
		if (!can_serve(partition->table, partition->index))
			return false;
	}
	return true;
}

static void
close_partitions(List *partitions)
{
	ListCell *cell;

	foreach(cell, partitions)
	{
		KnnPartition *partition = lfirst(cell);

		if (partition->index != NULL)
			index_close(partition->index, NoLock);
		table_close(partition->table, NoLock);
	}
}

Datum
pmaccel_knn(PG_FUNCTION_ARGS)
{
	KnnCall call = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	Oid index = DatumGetObjectId(required_argument(fcinfo, INDEX_ARGUMENT, "the index"));
	int32 k = DatumGetInt32(required_argument(fcinfo, K_ARGUMENT, "k"));
	const char *metric = NULL;
	List *partitions = NIL;

	shared_require();
	InitMaterializedSRF(fcinfo, 0);
	if (k < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("k must not be negative"));
	if (PG_NARGS() > METRIC_ARGUMENT)
		metric = TextDatumGetCString(required_argument(fcinfo, METRIC_ARGUMENT, "the metric"));
	call.k = k;
	open_relations(&call, index);
	call.metric = choose_metric(call.index, metric);

	/* NULL is what array_agg() makes of no queries. */
	if (!PG_ARGISNULL(QUERIES_ARGUMENT))
		read_queries(&call, PG_GETARG_ARRAYTYPE_P(QUERIES_ARGUMENT));

	/* knn_search_pools() holds each answer in memory, so k must fit work_mem. */
	if (call.k <= round_size_limit() && may_see_every_row(RelationGetRelid(call.table)) &&
		open_partitions(&call, &partitions))
		knn_search_pools(&call, partitions);
	else
		knn_run_queries(&call);
	close_partitions(partitions);
	index_close(call.index, NoLock);
	table_close(call.table, NoLock);
	return (Datum) 0;
}
