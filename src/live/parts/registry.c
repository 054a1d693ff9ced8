/*
 * Finds the database's live views in the catalogs, and caches them until a rule changes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_language.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "live/parts/registry.h"
#include "live/parts/standing.h"

/* Raise it when states are encoded or hashed in another way.  Every view is then built again. */
#define STATES_FORMAT 1

/* The arguments of pmaccel_live_states(). */
enum
{
	ARGUMENT_VIEW,
	ARGUMENT_IS_FOLDED,
	ARGUMENT_SEARCH_PATH,
	ARGUMENTS
};

static MemoryContext memory;
static List *views;
static List *unclaimed; /* state tables of other owners than their views', and those views */
static bool is_current;
static uint64 changes;

static void
on_catalog_change(Datum unused, int cache, uint32 hash)
{
	if (cache != RULERELNAME && views == NIL)
		return;
	is_current = false;
	changes++;
}

static void
on_relation_change(Datum unused, Oid relation)
{
	ListCell *cell;

	foreach(cell, views)
		standing_invalidate(lfirst(cell), relation);

	/* A restore sets each object's owner after it has created the object. */
	if (list_member_oid(unclaimed, relation))
		on_catalog_change(0, RULERELNAME, 0);
}

void
registry_init(void)
{
	CacheRegisterSyscacheCallback(RULERELNAME, on_catalog_change, 0);
	CacheRegisterSyscacheCallback(PROCOID, on_catalog_change, 0);
	CacheRegisterSyscacheCallback(CLAOID, on_catalog_change, 0);
	CacheRegisterRelcacheCallback(on_relation_change, 0);
}

/* Only a superuser can make a function in C, so no other role can plant one of this name. */
Oid
live_function(const char *name)
{
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid found = InvalidOid;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (function->prolang == ClanguageId)
			found = function->oid;
	}
	ReleaseSysCacheList(candidates);
	return found;
}

/* Freezing keeps the raw xmin.  Two versions by one transaction lie in different places. */
uint64
row_version(HeapTuple row)
{
	return mix_bytes(HeapTupleHeaderGetRawXmin(row->t_data), &row->t_self, sizeof(row->t_self));
}

Oid
relation_owner(Oid relation)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relation));
}

List *
dependents_of(Oid catalog, Oid object, Oid dependents_catalog)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *found = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, catalog);
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, object);
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while ((row = systable_getnext(scan)) != NULL)
		if (((Form_pg_depend) GETSTRUCT(row))->classid == dependents_catalog)
			found = lappend_oid(found, ((Form_pg_depend) GETSTRUCT(row))->objid);
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	list_sort(found, list_oid_cmp);
	list_deduplicate_oid(found);
	return found;
}

bool
has_row_security(Oid table)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));

	return row != NULL && ((Form_pg_class) GETSTRUCT(row))->relrowsecurity;
}

bool
state_table_is_tied(Oid state_table, Oid view)
{
	return list_member_oid(dependents_of(RelationRelationId, view, RelationRelationId),
						   state_table);
}

static Oid
relation_of_rule(Oid rule)
{
	Relation catalog = table_open(RewriteRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	Oid relation;

	ScanKeyInit(&key, Anum_pg_rewrite_oid, BTEqualStrategyNumber, F_OIDEQ, rule);
	scan = systable_beginscan(catalog, RewriteOidIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	relation = row != NULL ? ((Form_pg_rewrite) GETSTRUCT(row))->ev_class : InvalidOid;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relation;
}

/* It takes no lock on the relation, and returns NULL if that is gone. */
static Query *
read_definition(Oid relation, Oid *rule, uint64 *version)
{
	HeapTuple row = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relation),
									CStringGetDatum(ViewSelectRuleName));
	char *tree;
	bool null;

	if (row == NULL)
		return NULL;
	tree = TextDatumGetCString(SysCacheGetAttr(RULERELNAME, row, Anum_pg_rewrite_ev_action, &null));
	*rule = ((Form_pg_rewrite) GETSTRUCT(row))->oid;
	*version = row_version(row);
	ReleaseSysCache(row);
	return linitial_node(Query, stringToNode(tree));
}

static bool
is_plain_column(const List *targets, int position)
{
	const Expr *expression = list_nth_node(TargetEntry, targets, position)->expr;

	return IsA(expression, Var) && ((const Var *) expression)->varattno == position + 1;
}

/*
 * The call's arguments, if the query is just SELECT * FROM pmaccel_live_states(constants).  We
 * trust the bytes in a state table, and any other query could put rows of a user's making there.
 */
static List *
arguments_of_state_table(const Query *query, Oid function)
{
	const List *from = query->jointree->fromlist;
	const RangeTblEntry *source;
	const FuncExpr *call;
	ListCell *cell;

	if (query->setOperations != NULL || query->groupClause != NIL || query->hasAggs ||
		query->havingQual != NULL || query->groupingSets != NIL || list_length(from) != 1 ||
		!IsA(linitial(from), RangeTblRef) || list_length(query->targetList) != 2 ||
		!is_plain_column(query->targetList, 0) || !is_plain_column(query->targetList, 1))
		return NIL;
	source = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
	if (source->rtekind != RTE_FUNCTION || list_length(source->functions) != 1)
		return NIL;
	call = (const FuncExpr *) linitial_node(RangeTblFunction, source->functions)->funcexpr;
	if (!IsA(call, FuncExpr) || call->funcid != function || list_length(call->args) != ARGUMENTS)
		return NIL;
	foreach(cell, call->args)
		if (!IsA(lfirst(cell), Const) || lfirst_node(Const, cell)->constisnull)
			return NIL;
	return call->args;
}

static LiveView *
find_in(const List *list, Oid view)
{
	ListCell *cell;

	foreach(cell, list)
		if (((LiveView *) lfirst(cell))->view == view)
			return lfirst(cell);
	return NULL;
}

static LiveView *
new_view(Oid oid)
{
	LiveView *view = palloc0(sizeof(LiveView));

	view->view = oid;
	view->search_path = "pg_catalog, pg_temp";
	view->memory = CurrentMemoryContext;
	return view;
}

/* Anyone can write such a materialized view, so it counts only if the view's owner has made it. */
static List *
add_state_table(List *list, Oid relation, const List *arguments, List **others)
{
	Oid oid = DatumGetObjectId(list_nth_node(Const, arguments, ARGUMENT_VIEW)->constvalue);
	bool is_folded = DatumGetBool(list_nth_node(Const, arguments, ARGUMENT_IS_FOLDED)->constvalue);
	LiveView *view = find_in(list, oid);

	if (get_rel_relkind(oid) != RELKIND_VIEW || get_rel_persistence(oid) == RELPERSISTENCE_TEMP)
		return list;
	if (relation_owner(relation) != relation_owner(oid) && !state_table_is_tied(relation, oid))
	{
		*others = lappend_oid(lappend_oid(*others, relation), oid);
		return list;
	}
	if (view == NULL)
		list = lappend(list, view = new_view(oid));
	if (!is_folded && !OidIsValid(view->unfolded))
		view->unfolded = relation;
	if (is_folded && !OidIsValid(view->folded))
	{
		view->folded = relation;
		view->search_path =
			TextDatumGetCString(list_nth_node(Const, arguments, ARGUMENT_SEARCH_PATH)->constvalue);
	}
	return list;
}

static List *
list_views(Oid function, List **others)
{
	List *rules = dependents_of(ProcedureRelationId, function, RewriteRelationId);
	List *list = NIL;
	ListCell *cell;

	foreach(cell, rules)
	{
		Oid relation = relation_of_rule(lfirst_oid(cell));
		Oid rule;
		uint64 version;
		const Query *query = get_rel_relkind(relation) == RELKIND_MATVIEW
								 ? read_definition(relation, &rule, &version)
								 : NULL;
		const List *arguments = query != NULL ? arguments_of_state_table(query, function) : NIL;

		if (arguments != NIL)
			list = add_state_table(list, relation, arguments, others);
	}
	foreach(cell, list)
	{
		const LiveView *view = lfirst(cell);

		if (!OidIsValid(view->folded) || !OidIsValid(view->unfolded))
			list = foreach_delete_current(list, cell);
	}
	return list;
}

static void
set_listed(const List *list, bool is_listed)
{
	ListCell *cell;

	foreach(cell, list)
		((LiveView *) lfirst(cell))->is_listed = is_listed;
}

/* The new list belongs to the transaction until it is whole, and the old one from then on. */
static void
load_views(void)
{
	MemoryContext fresh =
		AllocSetContextCreate(TopTransactionContext, "live views", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(fresh);
	uint64 changes_before = changes;
	Oid function = live_function(STATES_FUNCTION);
	List *others = NIL;
	List *list = OidIsValid(function) ? list_views(function, &others) : NIL;

	MemoryContextSwitchTo(caller);
	set_listed(views, false);
	set_listed(list, true);
	if (memory != NULL)
		MemoryContextSetParent(memory, TopTransactionContext);
	MemoryContextSetParent(fresh, CacheMemoryContext);
	memory = fresh;
	views = list;
	unclaimed = others;
	is_current = changes == changes_before;
}

List *
live_views(void)
{
	while (!is_current)
		load_views();
	return views;
}

LiveView *
live_view_find(Oid view)
{
	return find_in(live_views(), view);
}

LiveView *
live_view_of_state_table(Oid relation)
{
	List *all = live_views();
	ListCell *cell;

	foreach(cell, all)
	{
		LiveView *view = lfirst(cell);

		if (view->folded == relation || view->unfolded == relation)
			return view;
	}
	return NULL;
}

LiveView *
live_view_former(Oid view)
{
	return new_view(view);
}

static uint64
stamp_of(const Shape *shape, uint64 rule_version)
{
	uint64 stamp = mix_word(rule_version + STATES_FORMAT);
	ListCell *cell;

	for (int i = 0; i < shape->key_count; i++)
		stamp = mix_word(stamp + shape->keys[i].hash.fn_oid);
	foreach(cell, shape->user_functions)
	{
		HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (row == NULL)
			elog(ERROR, "cache lookup failed for function %u", lfirst_oid(cell));
		stamp = mix_word(stamp + row_version(row));
		ReleaseSysCache(row);
	}
	return stamp;
}

Shape *
live_view_shape(LiveView *view)
{
	MemoryContext caller;
	Query *query;
	uint64 version;

	if (view->is_analyzed)
		return view->shape;
	caller = MemoryContextSwitchTo(view->memory);
	query = read_definition(view->view, &view->rule, &version);
	view->refusal = "a view that has been dropped";
	view->shape = query != NULL ? shape_create(query, &view->refusal) : NULL;
	if (view->shape != NULL)
		view->stamp = stamp_of(view->shape, version);
	view->is_analyzed = true;
	MemoryContextSwitchTo(caller);
	return view->shape;
}

static void
pin_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Setting the path takes longer than a small statement's states, and most views have no use for it.
 */
void
live_view_enter(LiveView *view, bool runs_queries, Identity *caller)
{
	bool needs_settings = runs_queries || view->shape == NULL || view->shape->may_read_settings;

	owner_enter(relation_owner(view->view), needs_settings ? view->search_path : NULL, caller);
	if (!needs_settings)
		return;

	/* Some of PostgreSQL's own functions obey these, although they count as immutable. */
	pin_setting("extra_float_digits", "1");
	pin_setting("bytea_output", "hex");
	pin_setting("quote_all_identifiers", "off");
}
