/*
 * Computes a live view's Standing from the catalogs, and caches it until a member changes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "live/parts/standing.h"
#include "live/parts/triggers.h"

/* Unlike find_inheritance_children(), it does not depend on the active snapshot. */
static List *
children_of(Oid parent, bool *any_is_leaving)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *children = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_inherits_inhparent, BTEqualStrategyNumber, F_OIDEQ, parent);
	scan = systable_beginscan(catalog, InheritsParentIndexId, true, NULL, 1, &key);
	while ((row = systable_getnext(scan)) != NULL)
	{
		children = lappend_oid(children, ((Form_pg_inherits) GETSTRUCT(row))->inhrelid);
		*any_is_leaving |= ((Form_pg_inherits) GETSTRUCT(row))->inhdetachpending;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(children, list_oid_cmp);
	return children;
}

/* A statement on a parent fires no statement trigger of its children, so the table must have none.
 */
static const char *
fault_of(const FormData_pg_class *form, bool is_root)
{
	bool any_is_leaving = false;

	if (form->relkind != RELKIND_RELATION && form->relkind != RELKIND_PARTITIONED_TABLE)
		return form->relkind == RELKIND_FOREIGN_TABLE ? "is a foreign table"
			   : form->relkind == RELKIND_VIEW        ? "is a view"
			   : form->relkind == RELKIND_MATVIEW     ? "is a materialized view"
													  : "is not a table";
	if (form->oid < FirstNormalObjectId)
		return "is a system catalog";
	if (form->relpersistence != RELPERSISTENCE_PERMANENT)
		return form->relpersistence == RELPERSISTENCE_TEMP ? "is temporary" : "is unlogged";
	if (form->relkind == RELKIND_RELATION && form->relam != HEAP_TABLE_AM_OID)
		return "is not a heap";
	if (is_root && has_superclass(form->oid))
		return form->relispartition ? "is a partition" : "is an inheritance child";
	if (form->relkind == RELKIND_RELATION && form->relhassubclass &&
		children_of(form->oid, &any_is_leaving) != NIL)
		return "has inheritance children";
	return NULL;
}

const char *
member_obstacle(Oid member, bool is_root)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(member));
	const FormData_pg_class *form;
	const char *fault;

	if (row == NULL)
		return "the table has been dropped";
	form = (Form_pg_class) GETSTRUCT(row);
	fault = fault_of(form, is_root);
	return fault == NULL ? NULL : psprintf("\"%s\" %s", NameStr(form->relname), fault);
}

static uint64
term_of(Oid member, const TriggerSet *triggers)
{
	Oid file = GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode, ObjectIdGetDatum(member));

	return mix_word(mix_word((uint64) member << 32 | file) + triggers->version);
}

uint64
member_term(Oid view, Oid member)
{
	TriggerSet triggers = triggers_examine(view, member);

	return term_of(member, &triggers);
}

/* Returns whether the member's triggers are all there, and fire when they should. */
static bool
examine_member(Standing *standing, Oid view, Oid member)
{
	TriggerSet triggers = triggers_examine(view, member);
	const char *obstacle = member_obstacle(member, member == linitial_oid(standing->members));
	bool any_is_leaving = false;

	if (get_rel_relkind(member) == RELKIND_PARTITIONED_TABLE)
		standing->members = list_concat(standing->members, children_of(member, &any_is_leaving));
	if (obstacle == NULL && any_is_leaving)
		obstacle = psprintf("a partition of \"%s\" is being detached", get_rel_name(member));
	if (obstacle == NULL && triggers.any_is_disabled)
		obstacle = psprintf("its triggers on \"%s\" are disabled", get_rel_name(member));
	if (standing->obstacle == NULL)
		standing->obstacle = obstacle;
	standing->fingerprint += term_of(member, &triggers);
	return triggers.is_whole;
}

/* A member is listed before we read its catalogs, so standing_invalidate() misses no change. */
static void
compute_standing(LiveView *view, LOCKMODE mode)
{
	MemoryContext memory =
		AllocSetContextCreate(view->memory, "live view standing", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Standing *standing = palloc(sizeof(Standing));
	bool has_triggers = true;

	*standing = (Standing){.is_current = true,
						   .members = list_make1_oid(view->shape->table),
						   .fingerprint = view->stamp,
						   .memory = memory};
	if (view->standing != NULL)
		MemoryContextSetParent(view->standing->memory, TopTransactionContext);
	view->standing = standing;
	PG_TRY();
	{
		for (int i = 0; i < list_length(standing->members); i++)
		{
			LockRelationOid(list_nth_oid(standing->members, i), mode);
			has_triggers &=
				examine_member(standing, view->view, list_nth_oid(standing->members, i));
		}
	}
	PG_CATCH();
	{
		standing->is_current = false;
		PG_RE_THROW();
	}
	PG_END_TRY();
	standing->lacks_only_triggers = standing->obstacle == NULL && !has_triggers;
	if (standing->lacks_only_triggers)
		standing->obstacle = "its triggers have yet to be made again";
	MemoryContextSwitchTo(caller);
}

/* Taking a lock that we hold already would not read the invalidation messages. */
const Standing *
standing_lock(LiveView *view, LOCKMODE mode)
{
	ListCell *cell;

	AcceptInvalidationMessages();
	if (!view->is_listed)
		standing_invalidate(view, InvalidOid);
	if (view->standing != NULL && view->standing->is_current)
		foreach(cell, view->standing->members)
			LockRelationOid(lfirst_oid(cell), mode);
	while (view->standing == NULL || !view->standing->is_current)
		compute_standing(view, mode);
	return view->standing;
}

/* VACUUM FULL of pg_trigger moves its rows, and so changes their versions. */
void
standing_invalidate(LiveView *view, Oid relation)
{
	Standing *standing = view->standing;

	if (standing != NULL && standing->is_current &&
		(!OidIsValid(relation) || relation == view->view || relation == TriggerRelationId ||
		 list_member_oid(standing->members, relation)))
		standing->is_current = false;
}
