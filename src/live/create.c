/*
 * pmaccel_create_live_view(): checks the query, makes an ordinary view of it and two state tables,
 * puts triggers on the table, and builds the states.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "common/compat.h"
#include "common/shared.h"
#include "live/fold.h"
#include "live/live.h"
#include "live/parts/standing.h"

/* What sets the two state tables apart. */
typedef struct StateTableKind
{
	bool is_folded;
	const char *suffix;
	const char *options;
	const char *method;
} StateTableKind;

/*
 * Folded rows are updated in place, and arrive in the order of their hashes, which suits a btree.
 * Autovacuum must not shrink the unfolded table, since writers would wait for that.
 */
static const StateTableKind kinds[] = {
	{true, "folded", "fillfactor = 90", "btree"},
	{false, "unfolded", "vacuum_truncate = false", "wbtree"},
};

PG_FUNCTION_INFO_V1(pmaccel_create_live_view);

/* A position in an error is then shown within the query, not within the statement that called us.
 */
static void
point_into_query(void *text)
{
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(text);
}

static RawStmt *
parse_select(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);
	RawStmt *statement = list_length(statements) == 1 ? linitial(statements) : NULL;

	if (statement == NULL || !IsA(statement->stmt, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the query of a live view must be a single SELECT"));
	return statement;
}

static void
refuse_table(const char *obstacle)
{
	if (obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot create a live view, because %s", obstacle));
}

/* Returns the table. */
static Oid
check_query(RawStmt *statement, const char *text)
{
	Query *query = parse_analyze_fixedparams(copyObject(statement), text, NULL, 0, NULL);
	const char *refusal = "SELECT INTO";
	const Shape *shape = query->commandType == CMD_SELECT ? shape_create(query, &refusal) : NULL;

	if (shape == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a live view cannot use %s", refusal));
	refuse_table(member_obstacle(shape->table, true));
	require_ownership(shape->table);
	if (has_row_security(shape->table))
		refuse_table(psprintf("\"%s\" has row security", get_rel_name(shape->table)));
	return shape->table;
}

static Oid
create_view(RangeVar *name, const RawStmt *select, const char *text)
{
	ViewStmt *view = makeNode(ViewStmt);
	PlannedStmt *plan = makeNode(PlannedStmt);
	Oid schema = RangeVarGetCreationNamespace(name);

	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a live view cannot be temporary"));
	view->view = name;
	view->query = select->stmt;
	plan->commandType = CMD_UTILITY;
	plan->canSetTag = true;
	plan->utilityStmt = (Node *) view;
	plan->stmt_location = select->stmt_location;
	plan->stmt_len = select->stmt_len;
	ProcessUtility(plan, text, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
	return get_relname_relid(name->relname, schema);
}

/*
 * The schemas that the session's path now stands for.  A function's body will find the same objects
 * there for any writer, and none in that writer's temporary schema.
 */
static char *
resolved_search_path(void)
{
	List *schemas = fetch_search_path(false);
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, schemas)
		if (!isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&path, "%s, ", quote_identifier(get_namespace_name(lfirst_oid(cell))));
	appendStringInfoString(&path, "pg_temp");
	return path.data;
}

static void
run_command(const char *command)
{
	if (SPI_execute(command, false, 0) < 0)
		elog(ERROR, "could not run: %s", command);
}

/* A materialized view is a heap that SQL cannot write, and that is neither dumped nor published. */
static void
create_state_table(Oid view, const StateTableKind *kind, Oid extension_schema)
{
	Oid schema = get_rel_namespace(view);
	const char *name = quote_qualified_identifier(
		get_namespace_name(schema),
		ChooseRelationName(get_rel_name(view), "pmaccel", kind->suffix, schema, false));
	const char *function =
		quote_qualified_identifier(get_namespace_name(extension_schema), STATES_FUNCTION);

	run_command(psprintf("CREATE MATERIALIZED VIEW %s USING heap WITH (%s) AS SELECT * FROM "
						 "%s('%u'::pg_catalog.regclass, %s, %s::pg_catalog.text) WITH NO DATA",
						 name, kind->options, function, view, kind->is_folded ? "true" : "false",
						 quote_literal_cstr(resolved_search_path())));

	/* pg_stats would show samples of the states. */
	run_command(psprintf("ALTER MATERIALIZED VIEW %s ALTER hash SET STATISTICS 0, "
						 "ALTER states SET STATISTICS 0",
						 name));
	run_command(psprintf("CREATE INDEX ON %s USING %s (hash)", name, kind->method));
}

static LiveView *
create_parts(Oid oid, Oid table, Oid extension_schema)
{
	LiveView *view;

	SPI_connect();
	for (size_t i = 0; i < lengthof(kinds); i++)
		create_state_table(oid, &kinds[i], extension_schema);
	SPI_finish();
	view = fold_lock(oid, true);
	if (view == NULL)
		elog(ERROR, "the state tables of live view \"%s\" are missing", get_rel_name(oid));
	live_view_tie_parts(view);

	/* As with an index: what the table's writers set off must not run as a superuser who made it.
	 */
	ATExecChangeOwner(oid, relation_owner(table), true, AccessExclusiveLock);
	CommandCounterIncrement();
	live_view_tie_parts(view);
	return view;
}

Datum
pmaccel_create_live_view(PG_FUNCTION_ARGS)
{
	ErrorContextCallback in_query = {.previous = error_context_stack, .callback = point_into_query};
	RangeVar *name;
	RawStmt *select;
	LiveView *view;
	Oid table;
	Oid oid;

	shared_require();
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the name and the query of a live view must not be null"));
	name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	in_query.arg = text_to_cstring(PG_GETARG_TEXT_PP(1));
	error_context_stack = &in_query;
	select = parse_select(in_query.arg);
	table = check_query(select, in_query.arg);
	error_context_stack = in_query.previous;

	oid = create_view(name, select, in_query.arg);
	view = create_parts(oid, table, get_func_namespace(fcinfo->flinfo->fn_oid));
	fold_restore_triggers(view);
	refuse_table(fold_view(view, FOLD_REBUILD).obstacle);
	PG_RETURN_OID(oid);
}
