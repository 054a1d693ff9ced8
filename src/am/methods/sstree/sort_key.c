/*
 * Rewrites the target list above an ordered sstree scan; see sort_key.h.
 *
 * A plan computes its ORDER BY expressions for each row, even where an index gave the order and
 * nothing reads them.  For a long vector that means fetching it from the TOAST table, which takes
 * longer than the search.  The only visible effect is the operator's error for a misfit, so we
 * compute "CASE WHEN pmaccel_met_misfit() THEN distance END" instead.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "am/methods/sstree/distance_limit.h"
#include "am/methods/sstree/paths.h"
#include "am/methods/sstree/sort_key.h"
#include "am/methods/sstree/validate.h"

PG_FUNCTION_INFO_V1(pmaccel_met_misfit);

static create_upper_paths_hook_type next_hook;
static TimestampTz statement_with_misfit;

void
sort_key_note_misfit(void)
{
	statement_with_misfit = GetCurrentStatementStartTimestamp();
}

Datum
pmaccel_met_misfit(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(statement_with_misfit == GetCurrentStatementStartTimestamp());
}

static Expr *
only_after_misfit(Oid met_misfit, Expr *distance)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = (Expr *) makeFuncExpr(met_misfit, BOOLOID, NIL, InvalidOid, InvalidOid,
									  COERCE_EXPLICIT_CALL);
	arm->result = distance;
	choice->casetype = FLOAT8OID;
	choice->args = list_make1(arm);
	choice->defresult = (Expr *) makeNullConst(FLOAT8OID, -1, InvalidOid);
	arm->location = choice->location = -1;
	return (Expr *) choice;
}

/* Other paths may share the projection and its target, so both are copied. */
static Path *
without_sort_keys(PlannerInfo *root, ProjectionPath *projection, IndexOptInfo *index)
{
	Oid type = index->opcintype[0];
	Oid met_misfit = get_opfamily_proc(index->opfamily[0], type, type, MET_MISFIT_SUPPORT);
	ProjectionPath *copy = palloc(sizeof(ProjectionPath));
	ListCell *entry_cell;
	ListCell *cell;

	*copy = *projection;
	copy->path.pathtarget = copy_pathtarget(projection->path.pathtarget);
	forboth(entry_cell, root->processed_tlist, cell, copy->path.pathtarget->exprs)
	{
		const TargetEntry *entry = lfirst(entry_cell);
		DistanceCall distance;

		if (OidIsValid(met_misfit) && entry->resjunk && entry->ressortgroupref != 0 &&
			equal(entry->expr, lfirst(cell)) && match_distance(index, lfirst(cell), &distance))
			lfirst(cell) = only_after_misfit(met_misfit, lfirst(cell));
	}
	return &copy->path;
}

Path *
sort_key_omit(PlannerInfo *root, Path *path)
{
	IndexPath *scan;

	if (!IsA(path, ProjectionPath))
		return path;
	scan = (IndexPath *) ((ProjectionPath *) path)->subpath;
	if (!IsA(scan, IndexPath) || scan->indexorderbys == NIL || !index_is_sstree(scan->indexinfo))
		return path;
	return without_sort_keys(root, (ProjectionPath *) path, scan->indexinfo);
}

/* Only where the scan's rows go straight out, or through a LIMIT that compares none of them. */
static void
lighten(PlannerInfo *root, Path **path)
{
	if (IsA(*path, LimitPath) && ((LimitPath *) *path)->limitOption == LIMIT_OPTION_COUNT)
		path = &((LimitPath *) *path)->subpath;
	*path = sort_key_omit(root, *path);
}

static void
lighten_final_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
					RelOptInfo *output, void *extra)
{
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_FINAL || root->parse->sortClause == NIL)
		return;
	foreach(cell, output->pathlist)
		lighten(root, (Path **) &lfirst(cell));
}

void
sort_key_init(void)
{
	next_hook = create_upper_paths_hook;
	create_upper_paths_hook = lighten_final_paths;
}
