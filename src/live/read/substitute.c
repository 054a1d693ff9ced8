/*
 * The planner's side of the Live View node.
 *
 * A live view is an ordinary view, so the rewriter has put its query in the reader's.  Before
 * planning, we change that subquery to select from a stand-in for the groups, and we give the
 * stand-in a Live View as its only path.  The table stays in the subquery's range table, and so
 * permissions are checked just as they would have been.
 *
 * The stand-in is an RTE_NAMEDTUPLESTORE, since that kind can have any columns and needs no
 * catalog.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "live/parts/registry.h"
#include "live/read/conditions.h"
#include "live/read/live_scan.h"

/* What a lookup costs besides one random page, in units of cpu_tuple_cost. */
#define LOOKUP_TUPLES 10

/* For a view whose first fold has yet to be counted in pg_class. */
#define UNKNOWN_GROUPS 1000

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_paths_hook;
static get_relation_stats_hook_type next_stats_hook;

static FormData_pg_class
class_of(Oid relation)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	FormData_pg_class form = {0};

	if (row == NULL)
		return form;
	memcpy(&form, GETSTRUCT(row), CLASS_TUPLE_SIZE);
	ReleaseSysCache(row);
	return form;
}

static double
estimate_groups(const LiveView *view)
{
	double rows = class_of(view->folded).reltuples;

	return view->shape->key_count == 0 ? 1 : rows > 0 ? rows : UNKNOWN_GROUPS;
}

static char *
column_name(const Shape *shape, Node *expression)
{
	if (IsA(expression, Var))
		return get_attname(shape->table, ((Var *) expression)->varattno, false);
	return IsA(expression, Aggref) ? get_func_name(((Aggref *) expression)->aggfnoid) : "key";
}

static RangeTblEntry *
make_stand_in(const LiveView *view)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	List *columns = shape_group_expressions(view->shape);
	ListCell *cell;

	entry->rtekind = RTE_NAMEDTUPLESTORE;
	entry->relid = view->view;
	entry->relkind = RELKIND_VIEW;
	entry->enrname = "groups";
	entry->enrtuples = estimate_groups(view);
	entry->eref = makeAlias(entry->enrname, NIL);
	entry->inFromCl = true;
	foreach(cell, columns)
	{
		Node *column = lfirst(cell);

		entry->eref->colnames =
			lappend(entry->eref->colnames, makeString(column_name(view->shape, column)));
		entry->coltypes = lappend_oid(entry->coltypes, exprType(column));
		entry->coltypmods = lappend_int(entry->coltypmods, exprTypmod(column));
		entry->colcollations = lappend_oid(entry->colcollations, exprCollation(column));
	}
	return entry;
}

/* A real tuplestore has no relkind. */
static bool
is_stand_in(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_NAMEDTUPLESTORE && entry->relkind == RELKIND_VIEW;
}

/* A rule's action can look like its view's subquery, and the rewriter adds to a real one. */
static bool
is_just_the_view(const Query *query, const Shape *shape)
{
	const Query *stored = shape->query;
	const RangeTblEntry *table;

	if (!equal(query->jointree, stored->jointree) ||
		!equal(query->targetList, stored->targetList) ||
		!equal(query->groupClause, stored->groupClause) ||
		!equal(query->havingQual, stored->havingQual) || refuse_clauses(query) != NULL)
		return false;
	table = rt_fetch(linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, query->rtable);
	return table->relid == shape->table && table->securityQuals == NIL &&
		   !has_row_security(shape->table);
}

static void
select_from_groups(Query *query, const LiveView *view)
{
	RangeTblRef *groups = makeNode(RangeTblRef);

	expand_group_columns(query);
	query->rtable = lappend(query->rtable, make_stand_in(view));
	groups->rtindex = list_length(query->rtable);
	query->targetList = copyObject(view->shape->targets);
	query->jointree = makeFromExpr(list_make1(groups), copyObject(view->shape->having));
	ChangeVarNodes((Node *) query->targetList, SHAPE_VARNO, groups->rtindex, 0);
	ChangeVarNodes(query->jointree->quals, SHAPE_VARNO, groups->rtindex, 0);
	query->groupClause = NIL;
	query->havingQual = NULL;
	query->hasAggs = false;

	/*
	 * This keeps the subquery from being pulled up, as its grouping did, and has no other effect.
	 * So EvalPlanQual and outer joins never deal with the stand-in, yet conditions are still pushed
	 * down.
	 */
	query->hasForUpdate = true;
}

static void
consider_subquery(const RangeTblEntry *entry)
{
	Query *query = entry->subquery;
	Oid oid = query->hasAggs || query->groupClause != NIL ? view_of_subquery(entry) : InvalidOid;
	LiveView *view = OidIsValid(oid) ? live_view_find(oid) : NULL;

	if (view != NULL && live_view_shape(view) != NULL && is_just_the_view(query, view->shape))
		select_from_groups(query, view);
}

static bool
substitute_views(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_SUBQUERY)
			consider_subquery((RangeTblEntry *) node);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, substitute_views, NULL, QTW_EXAMINE_RTES_AFTER);
	return expression_tree_walker(node, substitute_views, NULL);
}

static bool
has_subquery(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			return true;
	return query->hasSubLinks || query->cteList != NIL;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if (has_subquery(query) && live_views() != NIL)
		substitute_views((Node *) query, NULL);
	return next_planner != NULL ? next_planner(query, text, options, parameters)
								: standard_planner(query, text, options, parameters);
}

static List *
needed_columns(const RelOptInfo *groups, List *clauses)
{
	Bitmapset *used = NULL;
	List *needed = NIL;

	pull_varattnos((Node *) groups->reltarget->exprs, groups->relid, &used);
	pull_varattnos((Node *) clauses, groups->relid, &used);
	for (int column = 1; column <= groups->max_attr; column++)
		if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used))
			needed = lappend_int(needed, column);
	return needed;
}

static List *
all_columns(const RangeTblEntry *entry, Index position)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(entry->coltypes); i++)
	{
		Var *column =
			makeVar((int) position, (AttrNumber) (i + 1), list_nth_oid(entry->coltypes, i),
					list_nth_int(entry->coltypmods, i), list_nth_oid(entry->colcollations, i), 0);

		columns = lappend(columns, makeTargetEntry((Expr *) column, column->varattno, NULL, false));
	}
	return columns;
}

/* The path's custom_private is the conditions on keys, and whether they allow lookups. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *groups, CustomPath *path, List *targets, List *clauses,
		  List *children)
{
	const RangeTblEntry *entry = planner_rt_fetch(groups->relid, root);
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->flags = path->flags;
	plan->custom_scan_tlist = all_columns(entry, groups->relid);
	plan->custom_exprs = linitial(path->custom_private);
	plan->custom_private =
		list_make3(list_make1_oid(entry->relid), needed_columns(groups, plan->scan.plan.qual),
				   lsecond(path->custom_private));
	plan->methods = &live_scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = "Live View",
											   .PlanCustomPath = make_plan};

static Path *
make_path(PlannerInfo *root, RelOptInfo *groups, const LiveView *view)
{
	CustomPath *path = makeNode(CustomPath);
	Cost per_group = cpu_tuple_cost + groups->baserestrictcost.per_tuple +
					 groups->reltarget->cost.per_tuple + cpu_operator_cost * groups->max_attr;
	List *conditions = NIL;
	double lookups;
	ListCell *cell;

	foreach(cell, groups->baserestrictinfo)
	{
		Expr *condition = condition_from_clause(view->shape, groups,
												lfirst_node(RestrictInfo, cell)->clause, root);

		if (condition != NULL)
			conditions = lappend(conditions, condition);
	}
	lookups = conditions_count_lookups(view->shape, conditions, root);
	if (lookups >= 0)
		groups->rows = clamp_row_est(Min(lookups, groups->tuples));
	path->path.pathtype = T_CustomScan;
	path->path.parent = groups;
	path->path.pathtarget = groups->reltarget;
	path->path.rows = groups->rows;
	path->path.startup_cost = groups->baserestrictcost.startup + groups->reltarget->cost.startup;
	path->path.total_cost =
		path->path.startup_cost +
		(lookups >= 0
			 ? lookups * (random_page_cost + LOOKUP_TUPLES * cpu_tuple_cost + per_group)
			 : class_of(view->folded).relpages * seq_page_cost + groups->tuples * per_group);
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_private = list_make2(conditions, makeBoolean(lookups >= 0));
	path->methods = &path_methods;
	return &path->path;
}

static LiveView *
view_behind(const RangeTblEntry *entry)
{
	LiveView *view = live_view_find(entry->relid);

	if (view == NULL)
		view = live_view_former(entry->relid);
	if (live_view_shape(view) == NULL)
		elog(ERROR, "live view %u changed while a query was being planned", entry->relid);
	return view;
}

static void
offer_paths(PlannerInfo *root, RelOptInfo *relation, Index position, RangeTblEntry *entry)
{
	if (next_paths_hook != NULL)
		next_paths_hook(root, relation, position, entry);
	if (!is_stand_in(entry) || IS_DUMMY_REL(relation))
		return;
	relation->pathlist = NIL;
	add_path(relation, make_path(root, relation, view_behind(entry)));
}

/* As for any GROUP BY, a sole key has a different value in each row. */
static bool
offer_statistics(PlannerInfo *root, RangeTblEntry *entry, AttrNumber column,
				 VariableStatData *statistics)
{
	if (!is_stand_in(entry))
		return next_stats_hook != NULL && next_stats_hook(root, entry, column, statistics);
	statistics->isunique = column == 1 && view_behind(entry)->shape->key_count == 1;
	return true;
}

void
substitute_init(void)
{
	RegisterCustomScanMethods(&live_scan_methods);
	next_planner = planner_hook;
	planner_hook = plan_query;
	next_paths_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = offer_paths;
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = offer_statistics;
}
