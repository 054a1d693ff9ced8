/*
 * One condition on PostGIS's values, as a test of outlines.  A scan (types.c) and the operators of
 * pmaccel_postgis (operators.c) share it, so the two cannot disagree.
 */
#ifndef PMACCEL_POSTGIS_PROBE_H
#define PMACCEL_POSTGIS_PROBE_H

#include "access/stratnum.h"
#include "fmgr.h"

#include "am/methods/postgis/outline.h"

/* PostGIS's own operators have the strategies that they have in GiST: 1 to 12, and these. */
#define DISTANCE_STRATEGY 13
#define BOX_DISTANCE_STRATEGY 14

/*
 * Ours, which paths.c derives from calls of PostGIS's functions.  Each is true wherever the
 * functions that it stands for are.  PostGIS's operators are not: && is false for a box with a NaN,
 * and ~= for two empty values, though ST_DWithin() and ST_Equals() may be true.
 */
#define MAY_MEET_STRATEGY 21
#define MAY_CONTAIN_STRATEGY 22
#define MAY_LIE_WITHIN_STRATEGY 23
#define MAY_EQUAL_STRATEGY 24
#define MAY_BE_NEAR_STRATEGY 25 /* the operand is ROW(value, distance) */

typedef struct Probe
{
	/* Bounds on a regular outline's box: its lows, and then its highs. */
	double least[2 * SPHERE_AXES];
	double most[2 * SPHERE_AXES];
	bool takes_empties;

	/* The operator is PostGIS's, and must itself decide for each value that passes... */
	bool doubts_regular; /* ...if that is regular */
	bool doubts_others;  /* ...if not */

	/* If "reach" is not zero, a regular outline must also come that near to the operand. */
	double reach;
	Outline operand;
} Probe;

/* "function" is the operator's, and is needed only for PostGIS's own. */
extern void probe_init(Probe *probe, Space *space, StrategyNumber strategy, Datum operand,
					   FmgrInfo *function);

/* A value of another SRID passes on its box alone, so that PostGIS gets to raise its error. */
static inline bool
probe_passes(const Probe *probe, const Outline *outline, int axes)
{
	double reach = probe->reach;
	Outline box;

	if (unlikely(!outline_is_regular(outline)))
		return outline->kind == OUTLINE_IRREGULAR || probe->takes_empties;
	box = *outline;
	outline_round_to_box(&box, axes);
	for (int axis = 0; axis < axes; axis++)
		if (box.low[axis] < probe->least[axis] || box.low[axis] > probe->most[axis] ||
			box.high[axis] < probe->least[axes + axis] || box.high[axis] > probe->most[axes + axis])
			return false;
	if (reach == 0 || outline->srid != probe->operand.srid)
		return true;
	if (axes == SPHERE_AXES && outline->kind == OUTLINE_BOX)
		reach += SPHERE_BOX_ERROR;
	return outline_gap_squared(outline, &probe->operand, axes) <= reach * reach;
}

#endif
