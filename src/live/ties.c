/*
 * Keeps a live view's state tables with the view: dependent on it, and with its owner and schema.
 * Creation ties them, and ddl.c and the folder do so again after an ALTER or a restore.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "live/live.h"

static void
move_to_schema(Oid state_table, Oid schema)
{
	Relation relation = table_open(state_table, AccessExclusiveLock);

	AlterTableNamespaceInternal(relation, RelationGetNamespace(relation), schema,
								new_object_addresses());
	table_close(relation, NoLock);
	CommandCounterIncrement();
}

static void
tie_state_table(Oid state_table, Oid view)
{
	ObjectAddress part;
	ObjectAddress whole;

	ObjectAddressSet(part, RelationRelationId, state_table);
	ObjectAddressSet(whole, RelationRelationId, view);
	if (!state_table_is_tied(state_table, view))
		recordDependencyOn(&part, &whole, DEPENDENCY_AUTO);
	CommandCounterIncrement();
	if (relation_owner(state_table) != relation_owner(view))
		ATExecChangeOwner(state_table, relation_owner(view), true, AccessExclusiveLock);
	CommandCounterIncrement();
	if (get_rel_namespace(state_table) != get_rel_namespace(view))
		move_to_schema(state_table, get_rel_namespace(view));
}

void
live_view_tie_parts(const LiveView *view)
{
	tie_state_table(view->folded, view->view);
	tie_state_table(view->unfolded, view->view);
}

static bool
follows_view(Oid state_table, Oid view)
{
	return state_table_is_tied(state_table, view) &&
		   relation_owner(state_table) == relation_owner(view) &&
		   get_rel_namespace(state_table) == get_rel_namespace(view);
}

/* The command may have nothing to do with this view, which another session may be dropping. */
void
live_view_mend_ties(const LiveView *view)
{
	if ((follows_view(view->folded, view->view) && follows_view(view->unfolded, view->view)) ||
		!ConditionalLockRelationOid(view->view, AccessShareLock))
		return;
	view = live_view_find(view->view);
	if (view != NULL && owns_relation(view->view))
		live_view_tie_parts(view);
}
