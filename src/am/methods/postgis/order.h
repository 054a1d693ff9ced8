/*
 * The state of an fbrtree scan on a PostGIS type, and its order by <-> or <#>.  Private to types.c
 * and order.c.
 */
#ifndef PMACCEL_POSTGIS_ORDER_H
#define PMACCEL_POSTGIS_ORDER_H

#include "am/methods/fbrtree/search.h"
#include "am/methods/postgis/probe.h"

/* Search.type_state */
typedef struct PostgisSearch
{
	Space space;

	Outline target;
	bool between_boxes; /* the operator is <#> */
	double point_error; /* how far the operator may differ from the distance of a point's key */
	double box_error;   /* the same, for a box */
	double radius;      /* for geography: the operator's result for one radian */

	bool takes_empties;
	bool takes_nulls;
	Probe probes[FLEXIBLE_ARRAY_MEMBER]; /* one for each of Search.conditions */
} PostgisSearch;

/* SpatialType.order() */
extern void postgis_order(Search *search, StrategyNumber strategy, Datum operand);

#endif
