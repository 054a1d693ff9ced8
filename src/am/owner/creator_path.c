/*
 * Chooses the search path that a build records.  CREATE INDEX and REINDEX record their session's.
 * TRUNCATE and the commands that rewrite a table pass the old one on, since any role with any path
 * may run them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"

#include "am/log/metapage.h"
#include "am/owner/creator_path.h"
#include "common/compat.h"

/* As a utility command began.  It may change the user and the path before it calls us. */
typedef struct Command
{
	Oid user;
	bool is_reindex;
	char path[MAX_RECORDED_SEARCH_PATH];
} Command;

static const Command *running_command;
static ProcessUtility_hook_type next_utility_hook;

static void
on_utility(PlannedStmt *statement, const char *source, bool read_only,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *receiver, QueryCompletion *completion)
{
	const Command *outer = running_command;

	/* On the stack, because CREATE INDEX CONCURRENTLY and CALL outlive their transactions. */
	Command command;

	command.user = GetUserId();
	command.is_reindex = IsA(statement->utilityStmt, ReindexStmt);
	if (strlcpy(command.path, namespace_search_path, sizeof(command.path)) >= sizeof(command.path))
		command.path[0] = '\0';
	running_command = &command;
	PG_TRY();
	{
		next_utility_hook(statement, source, read_only, context, parameters, environment, receiver,
						  completion);
	}
	PG_FINALLY();
	{
		running_command = outer;
	}
	PG_END_TRY();
}

void
creator_path_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}

/*
 * Either user may have set the path.  They differ in a SECURITY DEFINER function, and in
 * autovacuum, whose outer user is a superuser while it runs the functions of any table's owner.
 */
bool
session_speaks_for_owner(Relation index, Oid user)
{
	return has_privs_of_role(GetOuterUserId(), index->rd_rel->relowner) &&
		   has_privs_of_role(user, index->rd_rel->relowner);
}

static const char *
path_of_command(Relation index)
{
	if (running_command == NULL || !session_speaks_for_owner(index, running_command->user))
		return "";

	/* An empty path, as pg_restore and reindexdb set, says nothing about the application's. */
	return strcmp(running_command->path, "\"\"") == 0 ? "" : running_command->path;
}

/*
 * The index has its new storage already.  The versions of its pg_class row that our transaction has
 * replaced name the former storage, which stays on disk until we commit.
 */
static const char *
path_of_former_storage(Relation index)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	const char *path = "";
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(index)));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, SnapshotAny, 1, &key);
	while (path[0] == '\0' && (row = systable_getnext(scan)) != NULL)
	{
		Form_pg_class former = (Form_pg_class) GETSTRUCT(row);
		RelFileLocator storage = {
			.spcOid =
				OidIsValid(former->reltablespace) ? former->reltablespace : MyDatabaseTableSpace,
			.dbOid = MyDatabaseId,
			.relNumber = former->relfilenode,
		};

		if (former->relfilenode != relation_locator(index).relNumber &&
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(row->t_data)))
			path = metapage_former_search_path(storage, former->relpersistence);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return path;
}

const char *
creator_path_for_build(Relation index)
{
	const char *own = path_of_command(index);
	const char *former;

	if (RelationUsesLocalBuffers(index) || (own[0] != '\0' && running_command->is_reindex))
		return own;
	former = path_of_former_storage(index);
	return former[0] != '\0' ? former : own;
}
