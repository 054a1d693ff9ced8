/*
 * The functions of PostGIS that an index can serve, and the index condition for each.  paths.c
 * calls this.
 */
#ifndef PMACCEL_POSTGIS_CALLS_H
#define PMACCEL_POSTGIS_CALLS_H

#include "nodes/pathnodes.h"

/* Does this call one of those functions, with the index's key as its first or second argument? */
extern bool call_suits_index(FuncExpr *call, IndexOptInfo *index);

/* A condition that the call implies, given which argument is the key.  NULL if there is none. */
extern Expr *derive_condition(PlannerInfo *root, FuncExpr *call, int key_position,
							  IndexOptInfo *index);

#endif
