/*
 * Shows a CBT Aggregate's keys, its stage and what it used, when EXPLAIN calls node.c.
 */
#include "postgres.h"

#include "utils/ruleutils.h"

#include "agg/explain.h"
#include "agg/records/stage.h"

/* The sets are shown as they are written in SQL. */
static void
explain_sets(List *sets, List *names, ExplainState *explain)
{
	List *texts = NIL;
	ListCell *set;
	ListCell *cell;

	foreach(set, sets)
	{
		StringInfo text = makeStringInfo();

		foreach(cell, (List *) lfirst(set))
			appendStringInfo(text, "%s%s", text->len > 0 ? ", " : "",
							 (char *) list_nth(names, lfirst_int(cell)));
		texts = lappend(texts, psprintf("(%s)", text->data));
	}
	ExplainPropertyList("Grouping Sets", texts, explain);
}

void
explain_grouping(CustomScan *plan, List *ancestors, ExplainState *explain)
{
	static const char *const stages[] = {[STAGE_WHOLE] = "Whole",
										 [STAGE_SHARED] = "Shared",
										 [STAGE_PARTIAL] = "Partial",
										 [STAGE_FINALIZE] = "Finalize",
										 [STAGE_ROWS] = "Rows"};
	List *context = set_deparse_context_plan(explain->deparse_cxt, &plan->scan.plan, ancestors);
	List *sets = list_nth(plan->custom_private, PRIVATE_SETS);
	bool qualify = explain_table_count(explain) > 1 || explain->verbose;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, (List *) list_nth(plan->custom_exprs, EXPRESSIONS_KEYS))
		names = lappend(names, deparse_expression(lfirst(cell), context, qualify, true));
	if (list_length(sets) > 1)
		explain_sets(sets, names, explain);
	else if (names != NIL)
		ExplainPropertyList("Group Key", names, explain);
	if (plan_stage(plan) != STAGE_WHOLE || explain->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Stage", stages[plan_stage(plan)], explain);
}

static int64
kilobytes(uint64 bytes)
{
	return (int64) ((bytes + 1023) / 1024);
}

void
explain_usage(const Usage *usage, ExplainState *explain)
{
	const CbtCounts *counts = &usage->counts;
	double ratio = 1;

	if (usage->memory == 0)
		return;
	if (counts->compressed_bytes > 0)
		ratio = (double) counts->plain_bytes / (double) counts->compressed_bytes;
	ExplainPropertyInteger("Peak Memory Usage", "kB", kilobytes(usage->memory), explain);
	ExplainPropertyFloat("Compression Ratio", NULL, ratio, 2, explain);
	ExplainPropertyInteger("Disk Usage", "kB", kilobytes(usage->disk), explain);
	if (!explain->verbose)
		return;
	ExplainPropertyInteger("Tree Height", NULL, counts->height, explain);
	ExplainPropertyUInteger("Slow Splits", NULL, counts->slow_splits, explain);
	ExplainPropertyUInteger("Fast Splits", NULL, counts->fast_splits, explain);
}
