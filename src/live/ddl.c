/*
 * The hooks by which live views follow DDL, and those for the end of a transaction.
 *
 * The object access hook notes what a command does, and the utility hook acts on the notes when the
 * command is over.  Most DDL needs nothing from here to be safe, since it changes the fingerprint.
 * We refuse what would let rows bypass the triggers, and spoil the header where a change might
 * later be undone without a trace.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "live/live.h"
#include "live/parts/header.h"
#include "live/parts/pending.h"
#include "live/parts/summons.h"
#include "live/parts/triggers.h"
#include "live/read/live_scan.h"

/* A change of inheritance, or with no parent, a trigger that was altered. */
typedef struct Change
{
	Oid object;
	Oid parent;
	SubTransactionId subtransaction;
} Change;

/* What the running command has done. */
typedef struct Notes
{
	bool any;
	bool may_untie; /* it has made a rule or altered a relation */
	List *changes;  /* in TopTransactionContext */
} Notes;

static Notes notes;
static bool has_changed_function; /* in this transaction */
static object_access_hook_type next_access_hook;
static ProcessUtility_hook_type next_utility_hook;

static void
note_change(Oid object, Oid parent)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Change *change = palloc(sizeof(Change));

	*change = (Change){object, parent, GetCurrentSubTransactionId()};
	notes.changes = lappend(notes.changes, change);
	MemoryContextSwitchTo(caller);
}

/* The command has yet to make its new rule visible, so the registry still has the old one. */
static void
refuse_new_definition(Oid rule)
{
	List *views = live_views();
	ListCell *cell;

	foreach(cell, views)
	{
		LiveView *view = lfirst(cell);

		if (get_rewrite_oid(view->view, ViewSelectRuleName, true) == rule)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot replace the query of live view \"%s\"", get_rel_name(view->view)),
				errhint("Drop the view, and create it again."));
	}
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *details)
{
	if (next_access_hook != NULL)
		next_access_hook(access, catalog, object, column, details);
	if (access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP)
		return;
	notes.any = true;
	has_changed_function |= catalog == ProcedureRelationId;
	notes.may_untie |=
		catalog == RewriteRelationId || (catalog == RelationRelationId && access == OAT_POST_ALTER);
	if (access == OAT_POST_CREATE && catalog == RewriteRelationId)
		refuse_new_definition(object);
	else if (access == OAT_POST_ALTER && catalog == TriggerRelationId)
		note_change(object, InvalidOid);
	else if (access == OAT_POST_ALTER && catalog == InheritsRelationId)
		note_change(object, ((ObjectAccessPostAlter *) details)->auxiliary_id);
}

bool
transaction_has_changed_function(void)
{
	return has_changed_function;
}

static void
refuse_if_unfit(const LiveView *view, Oid member)
{
	const char *obstacle = member_obstacle(member, member == view->shape->table);

	if (obstacle != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("live view \"%s\" could no longer be kept current", get_rel_name(view->view)),
			errdetail("After this command, %s.", obstacle), errhint("Drop the view first."));
}

/* A running statement could yet add rows, without the new triggers. */
static bool
is_empty_and_unused(Oid member)
{
	Relation relation = table_open(member, NoLock);
	bool is_empty = relation->rd_refcnt == 1 && (relation->rd_rel->relkind != RELKIND_RELATION ||
												 RelationGetNumberOfBlocks(relation) == 0);

	table_close(relation, NoLock);
	return is_empty;
}

/* An empty partition changes no state, so the header need only learn of it. */
static void
follow_attachment(const LiveView *view, Oid partition)
{
	List *members = find_all_inheritors(partition, ShareRowExclusiveLock, NULL);
	bool are_empty = true;
	uint64 terms = 0;
	ListCell *cell;

	foreach(cell, members)
	{
		refuse_if_unfit(view, lfirst_oid(cell));
		triggers_renew(view, lfirst_oid(cell));
		are_empty &= is_empty_and_unused(lfirst_oid(cell));
		terms += member_term(view->view, lfirst_oid(cell));
	}
	if (are_empty)
		header_add_term(view, terms);
	else
		header_spoil(view);
}

static void
follow_inheritance(const LiveView *view, Oid child, Oid parent)
{
	Oid table = view->shape->table;

	if (child != table && !is_within(parent, table))
		return;
	if (child != table && is_within(child, table))
		follow_attachment(view, child);
	else if (child != table && get_rel_relkind(parent) == RELKIND_PARTITIONED_TABLE)
		triggers_drop_strays(view);
	else
		refuse_if_unfit(view, table);
}

/*
 * The fingerprint shows an altered trigger too.  But other backends hear of that a moment after the
 * commit, when they may already see rows that this transaction has written unobserved.
 */
static void
follow_triggers(const LiveView *view, const List *changes)
{
	List *own = NIL;
	ListCell *cell;

	foreach(cell, changes)
	{
		const Change *change = lfirst(cell);

		if (OidIsValid(change->parent))
			continue;
		if (own == NIL)
			own = dependents_of(RelationRelationId, view->unfolded, TriggerRelationId);
		if (list_member_oid(own, change->object))
		{
			header_spoil(view);
			return;
		}
	}
}

/* A view without triggers on its table is being restored, and the folder will make them all. */
static void
follow_command(LiveView *view, const Notes *done)
{
	ListCell *cell;

	if (done->may_untie)
		live_view_mend_ties(view);
	if (done->changes == NIL || live_view_shape(view) == NULL ||
		triggers_examine(view->view, view->shape->table).oids == NIL)
		return;
	follow_triggers(view, done->changes);
	foreach(cell, done->changes)
	{
		const Change *change = lfirst(cell);

		if (OidIsValid(change->parent))
			follow_inheritance(view, change->object, change->parent);
	}
}

static void
act_on_notes(void)
{
	Notes done = notes;
	List *views;
	ListCell *cell;

	notes = (Notes){0};
	CommandCounterIncrement();
	views = live_views();
	if (views == NIL)
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, views)
		follow_command(lfirst(cell), &done);
	PopActiveSnapshot();
	notes = (Notes){0};
	summon_folder_at_commit();
}

/* PostgreSQL would lock the state tables before the table, and could deadlock with a writer. */
void
live_view_lock_for_drop(Oid oid)
{
	LiveView *view;

	LockRelationOid(oid, AccessExclusiveLock);
	view = live_view_find(oid);
	if (view != NULL && live_view_shape(view) != NULL &&
		triggers_examine(oid, view->shape->table).oids != NIL)
		standing_lock(view, AccessExclusiveLock);
}

static void
before_drop_view(const DropStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->objects)
	{
		Oid view = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (live_view_find(view) != NULL && owns_relation(view))
			live_view_lock_for_drop(view);
	}
}

/* A state table stays unpopulated, so that SQL cannot read what the view's HAVING or rights hide.
 */
static PlannedStmt *
before_refresh(PlannedStmt *plan)
{
	RefreshMatViewStmt *refresh = (RefreshMatViewStmt *) plan->utilityStmt;

	if (live_view_of_state_table(RangeVarGetRelid(refresh->relation, NoLock, true)) == NULL)
		return plan;
	plan = copyObject(plan);
	refresh = (RefreshMatViewStmt *) plan->utilityStmt;
	refresh->skipData = true;
	refresh->concurrent = false;
	return plan;
}

static bool
commits_prepared(const Node *statement)
{
	return IsA(statement, TransactionStmt) &&
		   ((const TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED;
}

static void
run_utility(PlannedStmt *plan, const char *text, bool is_read_only, ProcessUtilityContext context,
			ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *receiver,
			QueryCompletion *completion)
{
	const Node *statement = plan->utilityStmt;
	bool may_bring_states = commits_prepared(statement);
	bool is_ddl = !IsA(statement, TransactionStmt) && context != PROCESS_UTILITY_SUBCOMMAND;

	if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_VIEW &&
		!XactReadOnly && live_views() != NIL)
		before_drop_view((const DropStmt *) statement);
	else if (IsA(statement, RefreshMatViewStmt) && live_views() != NIL)
		plan = before_refresh(plan);
	(next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(
		plan, text, is_read_only, context, parameters, environment, receiver, completion);
	if (notes.any && is_ddl && !IsInParallelMode())
		act_on_notes();
	else if (may_bring_states && live_views() != NIL)
		summon_folder();
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		return;
	pending_forget();
	summons_at_end(event == XACT_EVENT_COMMIT);
	has_changed_function = false;
	notes = (Notes){0};
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *unused)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	pending_abort(own);
	while (notes.changes != NIL && ((Change *) llast(notes.changes))->subtransaction >= own)
		notes.changes = list_delete_last(notes.changes);
}

void
live_init(void)
{
	registry_init();
	substitute_init();
	folder_init();
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = run_utility;
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
