/*
 * Reindexes our indexes when ALTER TABLE moves their table to another tablespace.
 *
 * SET TABLESPACE copies the table and leaves its indexes alone.  If the transaction goes on to
 * insert and then aborts, PostgreSQL drops the copy, and the indexes keep entries for TIDs that
 * other rows will take.  After a REINDEX, the abort drops the new pool too.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/hooks/table_move.h"
#include "am/log/batch.h"
#include "am/pools/method.h"

/* An index of a table that is being altered, and the storage of both until now. */
typedef struct Suspect
{
	Oid table;
	Oid table_file;
	Oid index;
	Oid index_file;
} Suspect;

typedef struct Move
{
	MemoryContext memory;
	List *suspects;
} Move;

static Move *current_move;
static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

/* InvalidOid if the relation is gone. */
static Oid
file_of(Oid relation)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode, ObjectIdGetDatum(relation));
}

static void
note_indexes(Oid table_oid)
{
	MemoryContext caller = MemoryContextSwitchTo(current_move->memory);
	Relation table = relation_open(table_oid, AccessShareLock);
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = relation_open(lfirst_oid(cell), AccessShareLock);

		if (method_of(index) != NULL && index->rd_index->indisvalid)
		{
			Suspect *suspect = palloc(sizeof(Suspect));

			*suspect = (Suspect){table_oid, file_of(table_oid), lfirst_oid(cell),
								 file_of(lfirst_oid(cell))};
			current_move->suspects = lappend(current_move->suspects, suspect);
		}
		relation_close(index, AccessShareLock);
	}
	relation_close(table, AccessShareLock);
	MemoryContextSwitchTo(caller);
}

/*
 * ALTER TABLE calls this for each table that it changes, before CommandCounterIncrement().  So the
 * caches still name the old storage.
 */
static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, catalog, object, column, argument);
	if (current_move != NULL && access == OAT_POST_ALTER && catalog == RelationRelationId &&
		column == 0 && OidIsValid(file_of(object)))
		note_indexes(object);
}

static void
reindex_if_left_behind(const Suspect *suspect)
{
	ReindexStmt *command;

	if (file_of(suspect->table) == suspect->table_file ||
		file_of(suspect->index) != suspect->index_file)
		return;
	command = makeNode(ReindexStmt);
	command->kind = REINDEX_OBJECT_INDEX;
	command->relation = makeRangeVar(get_namespace_name(get_rel_namespace(suspect->index)),
									 get_rel_name(suspect->index), -1);
	ExecReindex(NULL, command, false);
}

static bool
may_move_tables(const Node *statement)
{
	ListCell *cell;

	if (!IsA(statement, AlterTableStmt))
		return IsA(statement, AlterTableMoveAllStmt);
	foreach(cell, ((const AlterTableStmt *) statement)->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_SetTableSpace)
			return true;
	return false;
}

static void
on_utility(PlannedStmt *statement, const char *source, bool read_only,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *receiver, QueryCompletion *completion)
{
	Move move = {.memory = CurrentMemoryContext};
	Move *outer = current_move;
	ListCell *cell;

	if (IsTransactionState())
		log_batches_finish();
	if (!may_move_tables(statement->utilityStmt))
	{
		next_utility_hook(statement, source, read_only, context, parameters, environment, receiver,
						  completion);
		return;
	}
	current_move = &move;
	PG_TRY();
	{
		next_utility_hook(statement, source, read_only, context, parameters, environment, receiver,
						  completion);
	}
	PG_FINALLY();
	{
		current_move = outer;
	}
	PG_END_TRY();
	foreach(cell, move.suspects)
		reindex_if_left_behind(lfirst(cell));
}

void
table_move_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
