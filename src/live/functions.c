/*
 * The SQL-callable functions of live views, but for the one that creates them and the trigger.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/shared.h"
#include "live/fold.h"
#include "live/live.h"
#include "live/parts/header.h"
#include "live/parts/summons.h"

/* The columns of pmaccel_live_status(). */
enum
{
	COLUMN_VIEW,
	COLUMN_TABLE,
	COLUMN_STATE,
	COLUMN_GROUPS,
	COLUMN_UNFOLDED,
	COLUMN_LAST_FOLD,
	COLUMN_DETAIL,
	COLUMNS
};

typedef struct StatusRow
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS];
} StatusRow;

PG_FUNCTION_INFO_V1(pmaccel_live_states);
PG_FUNCTION_INFO_V1(pmaccel_drop_live_view);
PG_FUNCTION_INFO_V1(pmaccel_fold_live_view);
PG_FUNCTION_INFO_V1(pmaccel_live_status);

/* It only marks a materialized view as a state table, and so has no rows. */
Datum
pmaccel_live_states(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	return (Datum) 0;
}

void
require_ownership(Oid relation)
{
	if (!owns_relation(relation))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relation)),
					   get_rel_name(relation));
}

static void
report_not_live(Oid relation)
{
	const char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a live view", name));
}

/* The first argument, which must be a live view of the user's. */
static Oid
own_live_view(FunctionCallInfo fcinfo)
{
	shared_require();
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the live view must not be null"));
	if (live_view_find(PG_GETARG_OID(0)) == NULL)
		report_not_live(PG_GETARG_OID(0));
	require_ownership(PG_GETARG_OID(0));
	return PG_GETARG_OID(0);
}

Datum
pmaccel_drop_live_view(PG_FUNCTION_ARGS)
{
	Oid oid = own_live_view(fcinfo);
	const LiveView *view;

	PreventCommandIfReadOnly("pmaccel_drop_live_view()");
	live_view_lock_for_drop(oid);
	if ((view = live_view_find(oid)) == NULL)
		report_not_live(oid);
	live_view_tie_parts(view);
	SPI_connect();
	SPI_execute(psprintf("DROP VIEW %s",
						 quote_qualified_identifier(get_namespace_name(get_rel_namespace(oid)),
													get_rel_name(oid))),
				false, 0);
	SPI_finish();
	PG_RETURN_VOID();
}

Datum
pmaccel_fold_live_view(PG_FUNCTION_ARGS)
{
	Oid oid = own_live_view(fcinfo);
	LiveView *view;
	FoldResult result;

	PreventCommandIfReadOnly("pmaccel_fold_live_view()");
	PreventCommandIfParallelMode("pmaccel_fold_live_view()");
	if ((view = fold_lock(oid, true)) == NULL)
		report_not_live(oid);
	fold_restore_triggers(view);
	result = fold_view(view, !PG_ARGISNULL(1) && PG_GETARG_BOOL(1) ? FOLD_REBUILD : FOLD_ASKED);
	if (result.obstacle != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot fold live view \"%s\", because %s", get_rel_name(oid), result.obstacle));

	/* Until we commit, other writers append states by the old function, so the folder must redo it.
	 */
	if (result.has_rebuilt && view->shape->user_functions != NIL &&
		transaction_has_changed_function())
		header_spoil(view);
	PG_RETURN_VOID();
}

static void
set_column(StatusRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

/* Returns why the view is stale, or NULL. */
static const char *
describe_states(StatusRow *row, const StateTables *tables, const Standing *standing)
{
	StateCursor folded;
	StateCursor unfolded;
	Header header;
	uint64 expected;
	int64 count = 0;
	bool is_own;

	state_cursor_begin(&folded, &tables->folded, GetActiveSnapshot());
	state_cursor_begin(&unfolded, &tables->unfolded, GetActiveSnapshot());
	header = header_read(&folded, &unfolded, &is_own);
	for (state_cursor_rewind(&unfolded); state_cursor_next(&unfolded);)
		count += unfolded.hash != HEADER_HASH;
	state_cursor_end(&folded);
	state_cursor_end(&unfolded);
	set_column(row, COLUMN_UNFOLDED, Int64GetDatum(count));
	if (header.folded_at != 0)
	{
		set_column(row, COLUMN_GROUPS, Int64GetDatum(header.groups));
		set_column(row, COLUMN_LAST_FOLD, TimestampTzGetDatum(header.folded_at));
	}
	expected = header_expected(standing, tables);
	if (header.fingerprint == expected + FAILURE_TERM)
		return "its query fails on a row of the table";
	return header.fingerprint != expected ? "it has yet to be built again" : NULL;
}

static const char *
examine_view(StatusRow *row, LiveView *view)
{
	const Standing *standing;
	StateTables tables;
	const char *reason;

	if (view->shape == NULL)
		return psprintf("it uses %s", view->refusal);
	standing = standing_lock(view, AccessShareLock);
	reason = state_tables_open(view, AccessShareLock, &tables);
	if (reason == NULL)
	{
		reason = describe_states(row, &tables, standing);
		state_tables_close(&tables);
	}
	if (standing->lacks_only_triggers || (standing->obstacle == NULL && reason != NULL))
		summon_folder();
	if (standing->obstacle != NULL)
		return standing->obstacle;
	return reason == NULL && has_row_security(view->shape->table) ? "its table has row security"
																  : reason;
}

static bool
may_see_counts(Oid view)
{
	bool is_missing = false;

	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   pg_class_aclcheck_ext(view, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK;
}

/* Returns false if the view has been dropped meanwhile. */
static bool
describe_view(StatusRow *row, Oid oid)
{
	bool is_shown = may_see_counts(oid);
	const char *reason;
	LiveView *view;

	if (is_shown)
		LockRelationOid(oid, AccessShareLock);
	if ((view = live_view_find(oid)) == NULL)
		return false;
	memset(row->nulls, true, sizeof(row->nulls));
	set_column(row, COLUMN_VIEW, ObjectIdGetDatum(oid));
	if (live_view_shape(view) != NULL)
		set_column(row, COLUMN_TABLE, ObjectIdGetDatum(view->shape->table));
	if (!is_shown)
		return true;
	reason = examine_view(row, view);
	set_column(row, COLUMN_STATE, CStringGetTextDatum(reason == NULL ? "live" : "stale"));
	if (reason != NULL)
		set_column(row, COLUMN_DETAIL, CStringGetTextDatum(reason));
	return true;
}

Datum
pmaccel_live_status(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *views;
	ListCell *cell;

	shared_require();
	InitMaterializedSRF(fcinfo, 0);
	views = live_views();
	foreach(cell, views)
	{
		StatusRow row;

		if (describe_view(&row, ((LiveView *) lfirst(cell))->view))
			tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}
