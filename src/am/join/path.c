/*
 * The planner's hook for Batched Index Join.  For each nested loop that searches one of our indexes
 * for every outer row, it offers the same loop below our node, at the costs of cost.c.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/memutils.h"

#include "am/join/cost.h"
#include "am/join/join.h"
#include "am/join/read_ahead.h"
#include "am/pools/handle.h"
#include "common/compat.h"

/* Fewer outer rows save less than it takes to set the node up. */
#define LEAST_OUTER_ROWS 32

/* Under "force", a path costs this share of the truth, or of this much if it is disabled. */
#define FORCED_COST_SHARE 1e-9
#define GREATEST_FORCED_COST 1e9

typedef enum Use
{
	USE_OFF,
	USE_AUTO,
	USE_FORCE
} Use;

static const struct config_enum_entry modes[] = {{"off", USE_OFF, false},
												 {"auto", USE_AUTO, false},
												 {"force", USE_FORCE, false},
												 {NULL, 0, false}};

static int mode = USE_AUTO;
static set_join_pathlist_hook_type next_hook;

/* The hook's arguments, and the inner scan that we are trying. */
typedef struct Offer
{
	PlannerInfo *root;
	RelOptInfo *joined;
	JoinType type;
	JoinPathExtraData *extra;
	IndexPath *inner;
	Aim aim;
	Path *batched; /* the same scan at our costs; NULL if the loop cannot use it */
} Offer;

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *target, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	Plan *loop = linitial(children);
	ListCell *cell;

	foreach(cell, loop->targetlist)
		plan->custom_private =
			lappend(plan->custom_private,
					makeTargetEntry((Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)),
									(AttrNumber) (foreach_current_index(cell) + 1), NULL, false));
	plan->methods = &batch_join_scan_methods;
	plan->flags = path->flags;
	plan->scan.plan.targetlist = target;
	plan->custom_scan_tlist = copyObject(loop->targetlist);
	outerPlan(plan) = loop;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = JOIN_NODE_NAME,
											   .PlanCustomPath = make_plan};

static Path *
make_path(const Offer *offer, Path *outer, List *pathkeys)
{
	Path *inner = offer->batched;
	CustomPath *path = makeNode(CustomPath);
	JoinCostWorkspace workspace;
	NestPath *loop;

	initial_cost_nestloop(offer->root, &workspace, offer->type, outer, inner, offer->extra);
	loop = create_nestloop_path(offer->root, offer->joined, offer->type, &workspace, offer->extra,
								outer, inner, offer->extra->restrictlist, pathkeys, NULL);
	path->path = loop->jpath.path;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &path_methods;
	path->custom_paths = list_make1(loop);
	charge_for_first_rows(&path->path, outer, &offer->inner->path, inner);
	if (mode == USE_FORCE)
	{
		path->path.startup_cost = 0;
		path->path.total_cost =
			Min(path->path.total_cost, GREATEST_FORCED_COST) * FORCED_COST_SHARE;
		inherit_disabled_nodes(&path->path, &(Path){0});
	}
	return &path->path;
}

/* An order by distance comes from a search that is dear to read ahead in, and nearest.h races it.
 */
static bool
is_ordered_by_expression(const Path *path)
{
	ListCell *cell;

	if (path->pathkeys == NIL)
		return false;
	foreach(cell, linitial_node(PathKey, path->pathkeys)->pk_eclass->ec_members)
		if (!IsA(lfirst_node(EquivalenceMember, cell)->em_expr, OpExpr))
			return false;
	return true;
}

static void
offer_with_outer(const Offer *offer, Path *outer, bool is_partial)
{
	List *pathkeys;
	Path *path;

	if (offer->batched == NULL || outer->param_info != NULL || is_ordered_by_expression(outer) ||
		(mode != USE_FORCE && outer->rows < LEAST_OUTER_ROWS))
		return;
	pathkeys = build_join_pathkeys(offer->root, offer->joined, offer->type, outer->pathkeys);
	path = make_path(offer, outer, pathkeys);
	path->parallel_aware = is_partial;
	if (is_partial)
		add_partial_path(offer->joined, path);
	else
		add_path(offer->joined, path);
}

static void
set_batched_scan(Offer *offer, RelOptInfo *outer, double loops, double skew)
{
	Path *scan = batched_inner_path(offer->root, offer->inner, offer->aim, loops, skew);

	offer->batched = parameterized_by_child(offer->root, scan, outer);
}

static void
offer_with_unique_outer(Offer offer, RelOptInfo *outer)
{
	Path *unique = (Path *) create_unique_path(offer.root, outer, outer->cheapest_total_path,
											   offer.extra->sjinfo);

	if (unique == NULL)
		return;
	offer.type = JOIN_INNER;
	set_batched_scan(&offer, outer, unique->rows, 1);
	offer_with_outer(&offer, unique, false);
}

static void
offer_with_each_outer(Offer offer, RelOptInfo *outer)
{
	ListCell *cell;

	if (offer.type == JOIN_UNIQUE_OUTER)
	{
		offer_with_unique_outer(offer, outer);
		return;
	}
	set_batched_scan(&offer, outer, outer->rows,
					 key_skew(offer.root, offer.inner, offer.type, offer.extra));
	foreach(cell, outer->pathlist)
		offer_with_outer(&offer, lfirst(cell), false);
	if (offer.joined->consider_parallel && offer.inner->path.parallel_safe)
		foreach(cell, outer->partial_pathlist)
			offer_with_outer(&offer, lfirst(cell), true);
}

/* Where a bitmap scan has displaced a plain scan of the same index, it still leads to that. */
static IndexPath *
index_scan_for_each_row(Path *path, const RelOptInfo *outer)
{
	/* In a partitionwise join, the scan's parameters are still those of the partition's parent. */
	Relids available = IS_OTHER_REL(outer) ? outer->top_parent_relids : outer->relids;

	if (IsA(path, BitmapHeapPath))
		path = ((BitmapHeapPath *) path)->bitmapqual;
	if (!IsA(path, IndexPath) || path->param_info == NULL ||
		!bms_is_subset(PATH_REQ_OUTER(path), available))
		return NULL;
	return (IndexPath *) path;
}

/* Keys are computed ahead of their rows, when a subquery in one would see the wrong parameters. */
static bool
has_plain_keys(const IndexPath *path)
{
	ListCell *cell;

	foreach(cell, get_quals_from_indexclauses(path->indexclauses))
		if (contain_subplans((Node *) lfirst_node(RestrictInfo, cell)->clause))
			return false;
	return path->indexclauses != NIL && path->indexorderbys == NIL &&
		   !ScanDirectionIsBackward(path->indexscandir);
}

static bool
can_look_up_in_batches(const IndexPath *path, Aim *aim)
{
	const IndexOptInfo *info = path->indexinfo;
	const Method *method;
	Relation index;
	bool can;

	if (info->relam < FirstNormalObjectId || info->hypothetical)
		return false;
	index = index_open(info->indexoid, NoLock);
	method = method_of(index);
	can = method != NULL && method->lookup_ops != NULL && has_plain_keys(path);
	if (can)
		*aim = method->lookup_ops->expected_aim(handle_get(index)->index.shape, path);
	index_close(index, NoLock);
	return can;
}

/* The planner would put a Result between our node and the loop, or the loop and the scan. */
static bool
has_pseudoconstant(List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
		if (lfirst_node(RestrictInfo, cell)->pseudoconstant)
			return true;
	return false;
}

/* The query's own targets are computed above all joins, and so in the same order as ever. */
static bool
finds_volatile_function(PlannerInfo *root)
{
	Query below_targets = *root->parse;
	ListCell *cell;

	below_targets.targetList = below_targets.returningList = NIL;
	if (contain_volatile_functions((Node *) &below_targets))
		return true;
	foreach(cell, root->glob->subroots)
		if (lfirst(cell) != NULL &&
			contain_volatile_functions((Node *) lfirst_node(PlannerInfo, cell)->parse))
			return true;
	return false;
}

/* The hook runs for each pair of relations, so we keep the answer until its query is freed. */
static const PlannerInfo *known_query;
static bool known_query_is_volatile;

static void
forget_query(void *unused)
{
	known_query = NULL;
}

static bool
may_call_volatile_function(PlannerInfo *root)
{
	MemoryContext memory = GetMemoryChunkContext(root);
	MemoryContextCallback *callback;

	if (known_query == root)
		return known_query_is_volatile;
	callback = MemoryContextAllocZero(memory, sizeof(MemoryContextCallback));
	callback->func = forget_query;
	MemoryContextRegisterResetCallback(memory, callback);
	known_query_is_volatile = finds_volatile_function(root);
	known_query = root;
	return known_query_is_volatile;
}

static bool
is_possible(const Offer *offer, const RelOptInfo *inner)
{
	JoinType type = offer->type;

	return (type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI ||
			type == JOIN_UNIQUE_OUTER) &&
		   inner->indexlist != NIL && bms_is_empty(offer->joined->lateral_relids) &&
		   (mode == USE_FORCE || (mode == USE_AUTO && enable_nestloop && enable_indexscan)) &&
		   !IsolationIsSerializable() && !snapshots_can_expire() &&
		   !has_pseudoconstant(offer->extra->restrictlist) &&
		   !has_pseudoconstant(inner->baserestrictinfo);
}

static void
offer_paths(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *outer, RelOptInfo *inner,
			JoinType type, JoinPathExtraData *extra)
{
	Offer offer = {.root = root, .joined = joined, .type = type, .extra = extra};
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, joined, outer, inner, type, extra);
	if ((mode != USE_FORCE && outer->rows < LEAST_OUTER_ROWS) || !is_possible(&offer, inner))
		return;
	foreach(cell, inner->pathlist)
	{
		offer.inner = index_scan_for_each_row(lfirst(cell), outer);
		if (offer.inner != NULL && can_look_up_in_batches(offer.inner, &offer.aim) &&
			!may_call_volatile_function(root))
			offer_with_each_outer(offer, outer);
	}
}

void
batch_join_init(void)
{
	DefineCustomEnumVariable(
		"pmaccel.batch_join", "Sets when the planner uses Batched Index Join.",
		"\"auto\" goes by cost, and \"force\" takes every join that the node can run.", &mode,
		USE_AUTO, modes, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	RegisterCustomScanMethods(&batch_join_scan_methods);
	read_ahead_init();
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = offer_paths;
}
