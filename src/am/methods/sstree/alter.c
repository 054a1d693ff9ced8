/*
 * Rebuilds an sstree index when ALTER INDEX changes its "dimensions" option; see alter.h.
 *
 * The option is a promise about the table's rows.  If it could be set without a check, a dump of
 * the table might fail to restore.  A REINDEX checks the rows, makes the next insert obey the new
 * number, and rolls back with the transaction.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/methods/sstree/alter.h"
#include "am/methods/sstree/sstree_method.h"
#include "common/compat.h"

static ProcessUtility_hook_type next_hook;

static bool
names_dimensions(const AlterTableCmd *command)
{
	ListCell *cell;

	if (command->subtype != AT_SetRelOptions && command->subtype != AT_ResetRelOptions)
		return false;
	foreach(cell, (List *) command->def)
		if (strcmp(((DefElem *) lfirst(cell))->defname, DIMENSIONS_OPTION) == 0)
			return true;
	return false;
}

/* Takes no lock. */
static bool
names_sstree_index(Oid relation)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Form_pg_class entry;
	bool is_ours;

	if (row == NULL)
		return false;
	entry = (Form_pg_class) GETSTRUCT(row);
	is_ours = entry->relkind == RELKIND_INDEX &&
			  method_of_routine(GetIndexAmRoutineByAmId(entry->relam, false)) == &sstree_method;
	ReleaseSysCache(row);
	return is_ours;
}

/* The index whose option the statement may change.  Every refusal is left to the server. */
static Oid
find_target(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	bool concerns_us = false;
	ListCell *cell;
	Oid index;

	if (!IsA(statement, AlterTableStmt) || XactReadOnly || IsBinaryUpgrade)
		return InvalidOid;
	foreach(cell, alter->cmds)
		concerns_us |= names_dimensions(lfirst(cell));
	index = concerns_us ? RangeVarGetRelid(alter->relation, NoLock, true) : InvalidOid;
	return OidIsValid(index) && names_sstree_index(index) && owns_relation(index) ? index
																				  : InvalidOid;
}

static uint32
current_dimensions(Oid index_oid)
{
	Relation index = index_open(index_oid, AccessExclusiveLock);
	uint32 dimensions = declared_dimensions(index);

	index_close(index, NoLock);
	return dimensions;
}

static void
rebuild(Oid index)
{
	const char *schema = get_namespace_name(get_rel_namespace(index));

	SPI_connect();
	if (SPI_execute(
			psprintf("REINDEX INDEX %s", quote_qualified_identifier(schema, get_rel_name(index))),
			false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not rebuild index %u", index);
	SPI_finish();
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	Oid index = find_target(statement->utilityStmt);
	uint32 before = 0;

	/*
	 * Lock order: the table, and then the index, as REINDEX does.  ALTER INDEX would lock the index
	 * first, and could then deadlock with a writer that holds the table and waits for the index.
	 */
	if (OidIsValid(index))
	{
		LockRelationOid(IndexGetRelation(index, false), ShareLock);
		before = current_dimensions(index);
	}
	(next_hook != NULL ? next_hook : standard_ProcessUtility)(
		statement, text, is_read_only, context, parameters, environment, receiver, completion);
	if (!OidIsValid(index))
		return;
	CommandCounterIncrement();
	if (current_dimensions(index) != before)
		rebuild(index);
}

void
alter_init(void)
{
	next_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
