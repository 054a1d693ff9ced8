/*
 * Works out the search paths that run_as_owner() sets.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "am/log/metapage.h"
#include "am/owner/creator_path.h"
#include "am/owner/search_path.h"
#include "common/compat.h"

#define STOCK_DEFAULT "\"$user\", public"
#define SETTING_PREFIX "search_path="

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

/* The functions that the index's expressions and predicate call directly. */
static List *
functions_of(Relation index)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	List *functions = NIL;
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
			functions = lappend_oid(functions, dependency->refobjid);
		else if (dependency->refclassid == OperatorRelationId)
			functions = lappend_oid(functions, get_opcode(dependency->refobjid));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return functions;
}

/* A widened path in the making. */
typedef struct Widening
{
	StringInfoData path;

	/* The table's owner, and the owners of the index's functions, who can run any code anyway. */
	List *trusted_roles;
} Widening;

static bool
role_is_trusted(const Widening *widening, Oid role)
{
	ListCell *cell;

	if (role == ACL_ID_PUBLIC)
		return false;
	if (role == ROLE_PG_DATABASE_OWNER)
		role =
			GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba, ObjectIdGetDatum(MyDatabaseId));
	foreach(cell, widening->trusted_roles)
		if (has_privs_of_role(role, lfirst_oid(cell)))
			return true;
	return false;
}

static bool
only_trusted_roles_create_in(const Widening *widening, Oid schema)
{
	HeapTuple row = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(schema));
	bool is_safe;
	bool isnull;
	Datum grants;

	if (row == NULL)
		return false;
	is_safe = role_is_trusted(widening, ((Form_pg_namespace) GETSTRUCT(row))->nspowner);
	grants = SysCacheGetAttr(NAMESPACEOID, row, Anum_pg_namespace_nspacl, &isnull);
	if (!isnull)
	{
		const Acl *acl = DatumGetAclP(grants);

		for (int i = 0; i < ACL_NUM(acl); i++)
			if (ACLITEM_GET_PRIVS(ACL_DAT(acl)[i]) & ACL_CREATE)
				is_safe &= role_is_trusted(widening, ACL_DAT(acl)[i].ai_grantee);
	}
	ReleaseSysCache(row);
	return is_safe;
}

/*
 * Whoever can create in a schema on the path can run code as the owner, wherever on the path it
 * stands: an overload that fits the arguments better wins over pg_catalog's function.
 */
static void
append_if_safe(Widening *widening, Oid schema)
{
	if (!isAnyTempNamespace(schema) && only_trusted_roles_create_in(widening, schema))
		append_schemas(&widening->path, quote_identifier(get_namespace_name(schema)));
}

/* Appends those schemas of a role's path that are safe. */
static void
append_safe_part(Widening *widening, const char *path, Oid role)
{
	List *names;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(path), ',', &names))
		return;
	foreach(cell, names)
	{
		const char *name = lfirst(cell);

		if (strcmp(name, "$user") == 0)
			name = GetUserNameFromId(role, false);
		append_if_safe(widening, get_namespace_oid(name, true));
	}
}

/*
 * An ordinary owner's sessions run on that path, so it exposes the owner to nothing new.  A
 * superuser may own tables in a database where it never runs a query, and whose owner sets the
 * path.
 */
static void
append_default_path(Widening *widening, Oid owner)
{
	if (superuser_arg(owner))
		append_safe_part(widening, default_path_of(owner), owner);
	else
		append_schemas(&widening->path, default_path_of(owner));
}

char *
search_path_widened(Relation heap, Relation index)
{
	Widening widening = {.trusted_roles = list_make1_oid(heap->rd_rel->relowner)};
	List *functions = functions_of(index);
	ListCell *cell;

	foreach(cell, functions)
		widening.trusted_roles = lappend_oid(
			widening.trusted_roles,
			GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(lfirst_oid(cell))));

	/* pg_catalog leads, so that a function of the same signature cannot hide the server's own. */
	initStringInfo(&widening.path);
	append_schemas(&widening.path, "pg_catalog");
	append_schemas(&widening.path, metapage_search_path(index));
	if (session_speaks_for_owner(index, GetUserId()))
		append_schemas(&widening.path, namespace_search_path);
	foreach(cell, functions)
		append_if_safe(&widening, get_func_namespace(lfirst_oid(cell)));
	append_default_path(&widening, heap->rd_rel->relowner);
	append_if_safe(&widening, RelationGetNamespace(heap));

	/* A name may resolve only on the path of the application, whose role owns nothing. */
	append_safe_part(&widening, namespace_search_path, GetUserId());
	return finish_path(&widening.path);
}
