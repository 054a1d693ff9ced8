/*
 * Adds the index paths that the planner does not find by itself; see paths.h.
 *
 * The planner matches only "key operator value" to an index.  So from "key <-> query < radius" we
 * derive the index condition "key <->@ ROW(query, radius)".  That also accepts rows at exactly the
 * radius, so the user's own condition stays as a filter.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "am/methods/sstree/implicit_cast.h"
#include "am/methods/sstree/paths.h"
#include "am/methods/sstree/sstree_method.h"
#include "am/methods/sstree/validate.h"

typedef struct DistanceLimit
{
	DistanceCall distance;
	Node *radius;
} DistanceLimit;

bool paths_must_be_exact;

static set_rel_pathlist_hook_type next_path_hook;
static get_relation_info_hook_type next_info_hook;

bool
index_is_sstree(const IndexOptInfo *index)
{
	return (amcostestimate_function) index->amcostestimate == sstree_estimate_cost;
}

bool
match_distance(IndexOptInfo *index, Node *expression, DistanceCall *call)
{
	OpExpr *operator_call = (OpExpr *) expression;
	int strategy;
	Oid left_type;
	Oid right_type;

	if (!IsA(expression, OpExpr) ||
		!OidIsValid(get_op_opfamily_sortfamily(operator_call->opno, index->opfamily[0])))
		return false;
	get_op_opfamily_properties(operator_call->opno, index->opfamily[0], true, &strategy, &left_type,
							   &right_type);
	call->metric = STRATEGY_METRIC(strategy);
	for (int side = 0; side < 2; side++)
	{
		call->key = list_nth(operator_call->args, side);
		call->query = list_nth(operator_call->args, 1 - side);
		if (match_index_to_operand(call->key, 0, index))
			return true;
	}
	return false;
}

/* Does the comparison hold only if the operand on this side is at most the other? */
static bool
bounds_from_above(Oid comparison, int side)
{
	switch (get_opcode(comparison))
	{
		case F_FLOAT8LT:
		case F_FLOAT8LE:
		case F_FLOAT84LT:
		case F_FLOAT84LE:
			return side == 0;
		case F_FLOAT8GT:
		case F_FLOAT8GE:
		case F_FLOAT48GT:
		case F_FLOAT48GE:
			return side == 1;
		case F_FLOAT8EQ:
		case F_FLOAT84EQ:
		case F_FLOAT48EQ:
			return true;
		default:
			return false;
	}
}

static bool
is_fixed_during_scan(PlannerInfo *root, const IndexOptInfo *index, Node *expression)
{
	return !bms_is_member((int) index->rel->relid, pull_varnos(root, expression)) &&
		   !contain_volatile_functions(expression);
}

static bool
match_limit(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *condition, DistanceLimit *limit)
{
	OpExpr *comparison = (OpExpr *) condition->clause;

	if (!IsA(comparison, OpExpr) || list_length(comparison->args) != 2 ||
		condition->pseudoconstant || !restriction_is_securely_promotable(condition, index->rel))
		return false;
	for (int side = 0; side < 2; side++)
	{
		limit->radius = list_nth(comparison->args, 1 - side);
		if (match_distance(index, list_nth(comparison->args, side), &limit->distance) &&
			bounds_from_above(comparison->opno, side))
			return is_fixed_during_scan(root, index, limit->distance.query) &&
				   is_fixed_during_scan(root, index, limit->radius);
	}
	return false;
}

static IndexClause *
make_ball_clause(PlannerInfo *root, Oid ball_operator, RestrictInfo *condition,
				 const DistanceLimit *limit)
{
	Node *radius = coerce_to_target_type(NULL, limit->radius, exprType(limit->radius), FLOAT8OID,
										 -1, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
	IndexClause *clause = makeNode(IndexClause);
	RowExpr *ball = makeNode(RowExpr);
	Expr *test;

	ball->args = list_make2(limit->distance.query, radius);
	ball->colnames = list_make2(makeString("centre"), makeString("radius"));
	ball->row_typeid = RECORDOID;
	ball->row_format = COERCE_EXPLICIT_CALL;
	ball->location = -1;
	test = make_opclause(ball_operator, BOOLOID, false, (Expr *) limit->distance.key, (Expr *) ball,
						 InvalidOid, InvalidOid);
	set_opfuncid((OpExpr *) test);
	clause->rinfo = condition;
	clause->indexquals = list_make1(make_simple_restrictinfo(root, test));
	clause->lossy = true;
	return clause;
}

static IndexPath *
find_ordered_path(const IndexOptInfo *index)
{
	ListCell *cell;

	foreach(cell, index->rel->pathlist)
	{
		IndexPath *path = lfirst(cell);

		if (IsA(path, IndexPath) && path->indexinfo == index && path->indexorderbys != NIL)
			return path;
	}
	return NULL;
}

static bool
orders_by(const IndexPath *path, const DistanceCall *wanted)
{
	DistanceCall order;

	return match_distance(path->indexinfo, linitial(path->indexorderbys), &order) &&
		   order.metric == wanted->metric && equal(order.query, wanted->query);
}

/*
 * For "ORDER BY distance, id", an incremental sort can break the ties of an index scan.  PostgreSQL
 * 15 offers an index all keys or none, so it is asked again about the first alone.
 */
static void
add_path_for_first_key(PlannerInfo *root, IndexOptInfo *index)
{
	List *keys = root->query_pathkeys;
	List *indexes = index->rel->indexlist;

	if (list_length(keys) < 2 || find_ordered_path(index) != NULL)
		return;
	root->query_pathkeys = list_make1(linitial(keys));
	index->rel->indexlist = list_make1(index);
	create_index_paths(root, index->rel);
	index->rel->indexlist = indexes;
	root->query_pathkeys = keys;
}

/* How often a nested loop will run the scan: as the planner has it, the smallest outer table. */
static double
count_loops(PlannerInfo *root, Relids outer)
{
	double loops = 0;

	for (int i = -1; (i = bms_next_member(outer, i)) >= 0;)
	{
		RelOptInfo *table = i < root->simple_rel_array_size ? root->simple_rel_array[i] : NULL;

		if (table != NULL && table->rows > 0 && (loops == 0 || table->rows < loops))
			loops = table->rows;
	}
	return Max(loops, 1);
}

static void
add_ball_paths(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *condition)
{
	RelOptInfo *table = index->rel;
	DistanceLimit limit;
	IndexPath *ordered;
	IndexPath *path;
	Oid ball_operator;
	List *clauses;
	Relids outer;
	double loops;

	if (!match_limit(root, index, condition, &limit))
		return;
	ball_operator = get_opfamily_member(index->opfamily[0], ANYELEMENTOID, RECORDOID,
										BALL_STRATEGY(limit.distance.metric));
	if (!OidIsValid(ball_operator))
		return;
	clauses = list_make1(make_ball_clause(root, ball_operator, condition, &limit));
	outer = bms_difference(condition->clause_relids, table->relids);
	outer = bms_add_members(outer, table->lateral_relids);
	outer = bms_is_empty(outer) ? NULL : outer;
	loops = count_loops(root, outer);

	ordered = find_ordered_path(index);
	if (ordered != NULL && orders_by(ordered, &limit.distance))
		add_path(table, &create_index_path(root, index, clauses, ordered->indexorderbys,
										   ordered->indexorderbycols, ordered->path.pathkeys,
										   ForwardScanDirection, false, outer, loops, false)
							 ->path);
	path = create_index_path(root, index, clauses, NIL, NIL, NIL, ForwardScanDirection, false,
							 outer, loops, false);
	add_path(table, &create_bitmap_heap_path(root, table, &path->path, outer, loops, 0)->path);
	add_path(table, &path->path);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry)
{
	ListCell *index_cell;
	ListCell *cell;

	if (next_path_hook != NULL)
		next_path_hook(root, table, number, entry);
	if (entry->inh || entry->tablesample != NULL || table->indexlist == NIL || IS_DUMMY_REL(table))
		return;
	foreach(index_cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(index_cell);

		if (!index_is_sstree(index) || (index->indpred != NIL && !index->predOK))
			continue;
		add_path_for_first_key(root, index);
		foreach(cell, index->indrestrictinfo)
			add_ball_paths(root, index, lfirst(cell));
		foreach(cell, table->joininfo)
			if (join_clause_is_movable_to(lfirst(cell), table))
				add_ball_paths(root, index, lfirst(cell));
	}
}

/*
 * Only add_ball_paths() may make a bitmap scan of an sstree.  The planner would also make one of a
 * whole partial index, and give it the low cost of the ordered scan that it derived it from.  This
 * is also where paths_must_be_exact takes effect.
 */
static void
restrict_indexes(PlannerInfo *root, Oid table_oid, bool is_parent, RelOptInfo *table)
{
	ListCell *cell;

	if (next_info_hook != NULL)
		next_info_hook(root, table_oid, is_parent, table);
	foreach(cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index_is_sstree(index))
			index->amhasgetbitmap = false;
		else if (paths_must_be_exact)
			index->amcanorderbyop = false;
	}
}

void
sstree_paths_init(void)
{
	next_path_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_paths;
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = restrict_indexes;
	implicit_cast_init();
}
