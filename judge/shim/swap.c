/*
 * For scripts/judge: gives an index one of pmaccel's methods in place of the one that its statement
 * names.  The text of the suite stays as it is, so the outputs of two runs line up.
 */
#include "postgres.h"

#include "access/amapi.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "usage.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */

static char *swaps;
static char *reserved_names;
static char *clustered_names;
static bool unique_parity;
static ProcessUtility_hook_type next_hook;

static List *
words_of(const char *setting)
{
	List *words;

	if (!SplitGUCList(pstrdup(setting), ',', &words))
		elog(ERROR, "\"%s\" is not a list", setting);
	return words;
}

/* Whether the list has the name of the index or of its table. */
static bool
is_listed(const char *names, const IndexStmt *index)
{
	ListCell *cell;

	foreach(cell, words_of(names))
	{
		if (strcmp(lfirst(cell), index->relation->relname) == 0 ||
			(index->idxname != NULL && strcmp(lfirst(cell), index->idxname) == 0))
			return true;
	}
	return false;
}

/* Whether the suite uses this unique index in a way that PostgreSQL allows to btree alone. */
static bool
is_reserved(const IndexStmt *index, Oid table)
{
	if (!index->unique)
		return false;
	if (!unique_parity && index->isconstraint)
		return true;
#if PG_VERSION_NUM < 180000
	if (get_rel_relispartition(table) || get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
		return true;
#endif
	return is_listed(reserved_names, index);
}

static bool
takes_column(Oid method, Oid original, Oid table, const IndexElem *column)
{
	Oid type;
	Oid ours;
	Oid theirs;

	if (!GetIndexAmRoutineByAmId(method, false)->amcanorder &&
		(column->ordering != SORTBY_DEFAULT || column->nulls_ordering != SORTBY_NULLS_DEFAULT))
		return false;
	if (column->opclass != NIL)
		return column->opclassopts == NIL &&
			   OidIsValid(OpclassnameGetOpcid(method, strVal(llast(column->opclass))));
	type = column->name != NULL ? get_atttype(table, get_attnum(table, column->name))
								: exprType(column->expr);
	if (!OidIsValid(type))
		return false;
	ours = GetDefaultOpClass(type, method);
	theirs = GetDefaultOpClass(type, original);
	return OidIsValid(ours) && OidIsValid(theirs) &&
		   get_opclass_input_type(ours) == get_opclass_input_type(theirs);
}

/* b3tree takes all of btree's options, and so must refuse the same ones. */
static bool
takes_option(const char *method, const char *option)
{
	if (strcmp(method, "sstree") == 0 || strcmp(method, "wbtree") == 0)
		return false;
	return strcmp(method, "b3tree") == 0 || strcmp(option, "fillfactor") == 0;
}

static bool
takes_index(const char *name, Oid table, const IndexStmt *index)
{
	Oid method = get_index_am_oid(name, false);
	Oid original = get_index_am_oid(index->accessMethod, false);
	const IndexAmRoutine *can = GetIndexAmRoutineByAmId(method, false);
	ListCell *cell;

	if ((index->unique && !can->amcanunique) ||
		(list_length(index->indexParams) > 1 && !can->amcanmulticol) ||
		(index->indexIncludingParams != NIL && !can->amcaninclude) ||
		(!can->amclusterable && is_listed(clustered_names, index)))
		return false;
	foreach(cell, index->options)
	{
		if (!takes_option(name, lfirst_node(DefElem, cell)->defname))
			return false;
	}
	foreach(cell, index->indexParams)
	{
		if (!takes_column(method, original, table, lfirst(cell)))
			return false;
	}
	return true;
}

/* The first method in judge.swaps that can replace the index's own, or NULL. */
static char *
choose_method(const IndexStmt *index, Oid table, const char *query)
{
	char kind = get_rel_relkind(table);
	ListCell *cell;

	if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW && kind != RELKIND_PARTITIONED_TABLE)
		return NULL;
	if (is_reserved(index, table))
		return NULL;
	foreach(cell, words_of(swaps))
	{
		char *theirs = lfirst(cell);
		char *ours = strchr(theirs, ':');

		if (ours == NULL)
			elog(ERROR, "\"%s\" is not two methods with a colon between them", theirs);
		*ours++ = '\0';
		if (strcmp(theirs, index->accessMethod) == 0 &&
			takes_index(ours, table, transformIndexStmt(table, copyObjectImpl(index), query)))
			return ours;
	}
	return NULL;
}

static void
swap_method(PlannedStmt *statement, const char *query, bool read_only,
			ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
			DestReceiver *receiver, QueryCompletion *completion)
{
	char *method = NULL;
	Oid table = InvalidOid;

	if (IsA(statement->utilityStmt, IndexStmt))
		table = RangeVarGetRelid(((IndexStmt *) statement->utilityStmt)->relation, AccessShareLock,
								 true);
	if (OidIsValid(table))
	{
		method = choose_method((IndexStmt *) statement->utilityStmt, table, query);
		UnlockRelationOid(table, AccessShareLock);
	}
	if (method != NULL)
	{
		statement = copyObjectImpl(statement);
		((IndexStmt *) statement->utilityStmt)->accessMethod = method;
	}
	next_hook(statement, query, read_only, context, parameters, environment, receiver, completion);
	if (method != NULL)
		usage_note("swapped", method, table);
}

void
_PG_init(void) /* NOLINT(bugprone-reserved-identifier) */
{
	DefineCustomStringVariable("judge.swaps", "Pairs such as btree:b3tree, tried in order.", NULL,
							   &swaps, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("judge.reserved_names",
							   "Unique indexes, and tables whose unique indexes, stay btree.", NULL,
							   &reserved_names, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("judge.clustered_names", "Tables that will be clustered.", NULL,
							   &clustered_names, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("judge.unique_parity",
							 "Whether to swap the unique indexes of constraints too.", NULL,
							 &unique_parity, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
	next_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = swap_method;
	usage_init();
}
