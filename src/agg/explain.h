/*
 * The lines that EXPLAIN shows for a CBT Aggregate.  node.c calls these.
 */
#ifndef PMACCEL_AGG_EXPLAIN_H
#define PMACCEL_AGG_EXPLAIN_H

#include "commands/explain.h"

#include "agg/records/storage.h"
#include "common/compat.h"

extern void explain_grouping(CustomScan *plan, List *ancestors, ExplainState *explain);
extern void explain_usage(const Usage *usage, ExplainState *explain);

#endif
