/*
 * Creates, examines and drops a live view's triggers.  capture.c has the function that they call.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "live/parts/triggers.h"

/* Triggers fire in the order of their names.  In capitals, ours come before most of the user's. */
#define TRIGGER_NAME "PMACCEL_LiveView"

#define ROW_EVENTS (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)

/*
 * A trigger with transition tables can have only one event.  The last gathers the rows where those
 * tables cannot be trusted (see partition_rows.h).  Elsewhere it serves only logical replication,
 * whose apply fires no statement triggers.  A partitioned table has no rows, and so goes without
 * it.
 */
static const int16 trigger_types[] = {
	TRIGGER_TYPE_BEFORE | ROW_EVENTS | TRIGGER_TYPE_TRUNCATE,
	TRIGGER_TYPE_AFTER | TRIGGER_TYPE_INSERT,
	TRIGGER_TYPE_AFTER | TRIGGER_TYPE_UPDATE,
	TRIGGER_TYPE_AFTER | TRIGGER_TYPE_DELETE,
	TRIGGER_TYPE_AFTER | TRIGGER_TYPE_ROW | ROW_EVENTS,
};

static int
set_size(Oid relation)
{
	return (int) lengthof(trigger_types) - (get_rel_relkind(relation) != RELKIND_RELATION);
}

static bool
must_gather_rows(Oid relation)
{
	return get_rel_relkind(relation) != RELKIND_RELATION || get_rel_relispartition(relation) ||
		   merge_loses_transition_rows();
}

static char
firing_mode(bool gathers_rows, int16 type)
{
	return TRIGGER_FOR_ROW(type) && !gathers_rows ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ALWAYS;
}

/*
 * After a minor upgrade, the folder replaces triggers that gather rows without need.  A standby is
 * upgraded before its primary, and meanwhile accepts them.
 */
static bool
fires_as_it_should(const FormData_pg_trigger *trigger)
{
	bool gathers_rows = trigger->tgnargs == GATHERING_ARGUMENTS;

	return trigger->tgenabled == firing_mode(gathers_rows, trigger->tgtype) &&
		   (gathers_rows == must_gather_rows(trigger->tgrelid) ||
			(gathers_rows && RecoveryInProgress()));
}

Oid
view_of_trigger(const char *argument)
{
	return (Oid) strtoul(argument, NULL, 10);
}

static bool
belongs_to(Oid view, HeapTuple row, Relation catalog, Oid function)
{
	Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(row);
	Datum arguments;
	bool null;

	if (!trigger->tgisinternal || trigger->tgfoid != function || trigger->tgnargs < 1)
		return false;
	arguments = heap_getattr(row, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &null);
	return view_of_trigger(VARDATA_ANY(DatumGetByteaPP(arguments))) == view;
}

TriggerSet
triggers_examine(Oid view, Oid relation)
{
	Oid function = live_function(CAPTURE_FUNCTION);
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	TriggerSet set = {.is_whole = true};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, relation);
	scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, 1, &key);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(row);

		if (!belongs_to(view, row, catalog, function))
			continue;
		set.oids = lappend_oid(set.oids, trigger->oid);
		set.version += mix_word(row_version(row) + trigger->oid);
		set.is_whole &= fires_as_it_should(trigger);
		set.any_is_disabled |= trigger->tgenabled == TRIGGER_DISABLED;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	set.is_whole &= list_length(set.oids) == set_size(relation);
	return set;
}

static List *
add_transition_table(List *tables, bool is_new)
{
	TriggerTransition *table = makeNode(TriggerTransition);

	table->name = is_new ? "added" : "taken";
	table->isNew = is_new;
	table->isTable = true;
	return lappend(tables, table);
}

/*
 * Where rows are gathered, nothing reads the transition tables.  But only if it has one does a
 * trigger after a foreign key's action fire just as often as that before it, which pending.c relies
 * on.
 */
static CreateTrigStmt *
describe_trigger(Oid view, Oid relation, int16 type, bool gathers_rows)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);

	statement->trigname = TRIGGER_NAME;
	statement->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(relation)), get_rel_name(relation), -1);
	statement->args = list_make1(makeString(psprintf("%u", view)));
	if (gathers_rows)
		statement->args = lappend(statement->args, makeString("gather"));
	statement->row = TRIGGER_FOR_ROW(type);
	statement->timing = (int16) (type & TRIGGER_TYPE_TIMING_MASK);
	statement->events = (int16) (type & TRIGGER_TYPE_EVENT_MASK);
	if (statement->row || TRIGGER_FOR_BEFORE(type))
		return statement;
	if (!TRIGGER_FOR_INSERT(type))
		statement->transitionRels = add_transition_table(statement->transitionRels, false);
	if (!TRIGGER_FOR_DELETE(type) && !gathers_rows)
		statement->transitionRels = add_transition_table(statement->transitionRels, true);
	return statement;
}

static void
create_trigger(const LiveView *view, Oid relation, int16 type)
{
	bool gathers_rows = must_gather_rows(relation);
	ObjectAddress trigger = CreateTriggerFiringOn(
		describe_trigger(view->view, relation, type, gathers_rows), NULL, relation, InvalidOid,
		InvalidOid, InvalidOid, live_function(CAPTURE_FUNCTION), InvalidOid, NULL, true, false,
		firing_mode(gathers_rows, type));
	ObjectAddress state_table;

	ObjectAddressSet(state_table, RelationRelationId, view->folded);
	recordDependencyOn(&trigger, &state_table, DEPENDENCY_AUTO);
	ObjectAddressSet(state_table, RelationRelationId, view->unfolded);
	recordDependencyOn(&trigger, &state_table, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

static void
drop_trigger(Oid oid)
{
	ObjectAddress trigger;

	ObjectAddressSet(trigger, TriggerRelationId, oid);
	performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

void
triggers_renew(const LiveView *view, Oid relation)
{
	List *old = triggers_examine(view->view, relation).oids;
	ListCell *cell;

	foreach(cell, old)
		drop_trigger(lfirst_oid(cell));
	for (int i = 0; i < set_size(relation); i++)
		create_trigger(view, relation, trigger_types[i]);
}

bool
is_within(Oid relation, Oid table)
{
	while (relation != table && get_rel_relispartition(relation))
		relation = get_partition_parent(relation, true);
	return relation == table;
}

static Oid
relation_of_trigger(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple row = get_catalog_object_by_oid(catalog, Anum_pg_trigger_oid, trigger);

	table_close(catalog, AccessShareLock);
	return row != NULL ? ((Form_pg_trigger) GETSTRUCT(row))->tgrelid : InvalidOid;
}

/* A trigger of the user's own can depend on a state table too, as by naming it in its WHEN. */
void
triggers_drop_strays(const LiveView *view)
{
	List *triggers = dependents_of(RelationRelationId, view->unfolded, TriggerRelationId);
	ListCell *cell;

	foreach(cell, triggers)
	{
		Oid relation = relation_of_trigger(lfirst_oid(cell));

		if (OidIsValid(relation) && !is_within(relation, view->shape->table) &&
			list_member_oid(triggers_examine(view->view, relation).oids, lfirst_oid(cell)))
			drop_trigger(lfirst_oid(cell));
	}
}
