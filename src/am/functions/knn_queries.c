/*
 * Answers pmaccel_knn() by one ordinary query for each vector, through SPI.  knn.c calls this where
 * a direct search must not or cannot serve: under row security or privileges on columns, on a
 * standby, over foreign partitions and inheritance children, and for a k that does not fit
 * work_mem.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"

#include "am/functions/knn.h"
#include "am/methods/sstree/paths.h"
#include "am/methods/sstree/validate.h"

/* Keeps memory flat, whatever k is. */
#define ROWS_PER_FETCH 1024

enum
{
	TABLE_COLUMN = 1,
	TID_COLUMN,
	DISTANCE_COLUMN
};

static void
set_for_now(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* The session's own settings might print a constant so that it reads back as another. */
static int
print_constants_exactly(void)
{
	int level = NewGUCNestLevel();

	set_for_now("extra_float_digits", "3");
	set_for_now("DateStyle", "ISO");
	set_for_now("IntervalStyle", "postgres");
	return level;
}

static char *
query_text(const KnnCall *call)
{
	int settings_level = print_constants_exactly();
	Oid type = call->type.type;
	Oid distance = get_opfamily_member(call->index->rd_opfamily[0], type, type,
									   DISTANCE_STRATEGY(call->metric));
	const char *name = RelationGetRelationName(call->table);
	Expr *predicate = make_ands_explicit(RelationGetIndexPredicate(call->index));
	List *columns = deparse_context_for(name, RelationGetRelid(call->table));
	char *key = psprintf("(%s)", pg_get_indexdef_columns(RelationGetRelid(call->index), false));
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "SELECT tableoid, ctid, ");
	generate_operator_clause(&text, key, type, distance, "$1", type);
	appendStringInfo(
		&text, " FROM %s %s WHERE %s ORDER BY %d LIMIT %u",
		has_subclass(RelationGetRelid(call->table)) ? "" : "ONLY",
		quote_qualified_identifier(get_namespace_name(RelationGetNamespace(call->table)), name),
		deparse_expression((Node *) predicate, columns, false, false), DISTANCE_COLUMN, call->k);
	AtEOXact_GUC(true, settings_level);
	return text.data;
}

static KnnMatch
read_match(HeapTuple row, TupleDesc columns)
{
	KnnMatch match;
	Datum distance;
	bool isnull;

	match.table = DatumGetObjectId(SPI_getbinval(row, columns, TABLE_COLUMN, &isnull));
	match.tid = *(ItemPointer) DatumGetPointer(SPI_getbinval(row, columns, TID_COLUMN, &isnull));
	distance = SPI_getbinval(row, columns, DISTANCE_COLUMN, &isnull);
	match.rank = isnull ? SSTREE_RANK_NULL : sstree_distance_rank(DatumGetFloat8(distance));
	return match;
}

/*
 * SPI plans the query here, and must not choose another extension's approximate index.  The cursor
 * is read-only, and so has the caller's snapshot.
 */
static Portal
open_cursor(SPIPlanPtr plan, Datum query)
{
	bool was_exact = paths_must_be_exact;
	Portal cursor;

	paths_must_be_exact = true;
	PG_TRY();
	{
		cursor = SPI_cursor_open(NULL, plan, &query, NULL, true);
	}
	PG_FINALLY();
	{
		paths_must_be_exact = was_exact;
	}
	PG_END_TRY();
	return cursor;
}

static void
answer_query(const KnnCall *call, SPIPlanPtr plan, uint32 number)
{
	Datum query = call->type.pack(knn_query(call, number), call->query_size);
	Portal cursor = open_cursor(plan, query);
	uint32 position = 0;

	do
	{
		SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
		for (uint64 i = 0; i < SPI_processed; i++)
		{
			KnnMatch match = read_match(SPI_tuptable->vals[i], SPI_tuptable->tupdesc);

			knn_put(call, number, position++, &match);
		}
		SPI_freetuptable(SPI_tuptable);
	} while (SPI_processed == ROWS_PER_FETCH);
	SPI_cursor_close(cursor);
	pfree(DatumGetPointer(query));
}

void
knn_run_queries(const KnnCall *call)
{
	Oid type = call->type.type;
	SPIPlanPtr plan;

	SPI_connect();
	plan = SPI_prepare_cursor(query_text(call), 1, &type,
							  CURSOR_OPT_GENERIC_PLAN | CURSOR_OPT_NO_SCROLL);
	if (plan == NULL)
		elog(ERROR, "could not prepare a query: %s", SPI_result_code_string(SPI_result));

	/* Without queries there is nothing to run, but the privileges are still to be checked. */
	if (call->query_count == 0)
		SPI_cursor_close(SPI_cursor_open(NULL, plan, &(Datum){0}, "n", true));
	for (uint32 number = 0; number < call->query_count; number++)
		answer_query(call, plan, number);
	SPI_finish();
}
