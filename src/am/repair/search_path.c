/*
 * Works out the search paths that run_as_owner() sets, and the one that a build records for it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_operator.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/pools/metapage.h"
#include "am/repair/search_path.h"
#include "common/compat.h"

#define STOCK_DEFAULT "\"$user\", public"
#define SETTING_PREFIX "search_path="

/* As it was when the running command began.  From 17, CREATE INDEX replaces it before we see it. */
static const char *command_path;

static ProcessUtility_hook_type next_utility_hook;

static void
on_utility(PlannedStmt *statement, const char *source, bool read_only,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *receiver, QueryCompletion *completion)
{
	const char *outer = command_path;
	char path[MAX_RECORDED_SEARCH_PATH];

	/* On the stack, because CREATE INDEX CONCURRENTLY and CALL outlive their transactions. */
	command_path = strlcpy(path, namespace_search_path, sizeof(path)) < sizeof(path) ? path : "";
	PG_TRY();
	{
		next_utility_hook(statement, source, read_only, context, parameters, environment, receiver,
						  completion);
	}
	PG_FINALLY();
	{
		command_path = outer;
	}
	PG_END_TRY();
}

void
search_path_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}

/* Other roles can cause a build, by TRUNCATE for one.  Their paths count for nothing. */
static bool
session_is_trusted(Relation index)
{
	return has_privs_of_role(GetOuterUserId(), index->rd_rel->relowner);
}

const char *
search_path_of_creator(Relation index)
{
	if (command_path == NULL || !session_is_trusted(index))
		return "";

	/* An empty path, as pg_restore and reindexdb set, says nothing about the application's. */
	return strcmp(command_path, "\"\"") == 0 ? "" : command_path;
}

static void
append_schemas(StringInfo path, const char *schemas)
{
	if (schemas[strspn(schemas, " \t\n\r\f")] != '\0')
		appendStringInfo(path, "%s, ", schemas);
}

/* Unless pg_temp is named, it comes first, and a session's temporary tables hide real ones. */
static char *
finish_path(StringInfo path)
{
	appendStringInfoString(path, "pg_temp");
	return path->data;
}

char *
search_path_recorded(Relation index)
{
	StringInfoData path;

	initStringInfo(&path);
	append_schemas(&path, metapage_search_path(index));
	return path.len > 0 ? finish_path(&path) : NULL;
}

/* The search_path of one row of pg_db_role_setting, or NULL. */
static char *
configured_path(Oid database, Oid role)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;
	char *path = NULL;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, lengthof(keys),
							  keys);
	if ((row = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Datum settings = heap_getattr(row, Anum_pg_db_role_setting_setconfig,
									  RelationGetDescr(catalog), &isnull);
		Datum *items;
		int count = 0;

		if (!isnull)
			deconstruct_array(DatumGetArrayTypeP(settings), TEXTOID, -1, false, TYPALIGN_INT,
							  &items, NULL, &count);
		for (int i = 0; i < count; i++)
		{
			char *setting = TextDatumGetCString(items[i]);

			if (strncmp(setting, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0)
				path = setting + strlen(SETTING_PREFIX);
		}
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return path;
}

/* The path that a role's new session gets by ALTER ROLE and ALTER DATABASE. */
static const char *
default_path_of(Oid role)
{
	const Oid scopes[][2] = {{MyDatabaseId, role},
							 {InvalidOid, role},
							 {MyDatabaseId, InvalidOid},
							 {InvalidOid, InvalidOid}};

	for (size_t i = 0; i < lengthof(scopes); i++)
	{
		const char *path = configured_path(scopes[i][0], scopes[i][1]);

		if (path != NULL)
			return path;
	}
	return STOCK_DEFAULT;
}

static void
append_schema(StringInfo path, Oid schema)
{
	char *name = get_namespace_name(schema);

	if (name != NULL && !isAnyTempNamespace(schema))
		append_schemas(path, quote_identifier(name));
}

static void
append_schemas_of_functions(StringInfo path, Relation index)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(index)));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(row);

		if (dependency->refclassid == ProcedureRelationId)
			append_schema(path, get_func_namespace(dependency->refobjid));
		else if (dependency->refclassid == OperatorRelationId)
			append_schema(path, get_func_namespace(get_opcode(dependency->refobjid)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

char *
search_path_widened(Relation heap, Relation index)
{
	StringInfoData path;

	/* pg_catalog leads, so that a wider path replaces none of the server's own functions. */
	initStringInfo(&path);
	append_schemas(&path, "pg_catalog");
	append_schemas(&path, metapage_search_path(index));
	if (session_is_trusted(index))
		append_schemas(&path, namespace_search_path);
	append_schemas_of_functions(&path, index);
	append_schemas(&path, default_path_of(heap->rd_rel->relowner));
	append_schema(&path, RelationGetNamespace(heap));
	return finish_path(&path);
}
