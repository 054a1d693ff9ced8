/*
 * The costs of a Batched Index Join, for path.c.  We price only the inner scan anew, and leave the
 * loop, with its semi-joins and unique keys, to final_cost_nestloop().
 */
#ifndef PMACCEL_JOIN_COST_H
#define PMACCEL_JOIN_COST_H

#include "am/methods/lookup_ops.h"

/* How many times as many rows the scan reads for this join's outer keys as for average ones. */
extern double key_skew(PlannerInfo *root, const IndexPath *scan, JoinType type,
					   const JoinPathExtraData *extra);

/* A copy of an index scan, with what it costs in a batch, for each of so many outer rows. */
extern Path *batched_inner_path(PlannerInfo *root, const IndexPath *scan, Aim aim, double loops,
								double skew);

/* Under a LIMIT the first rows are not batched.  Raises the join's startup cost by what they lose.
 */
extern void charge_for_first_rows(Path *join, const Path *outer, const Path *stock_inner,
								  const Path *batched_inner);

#endif
