/*
 * Questions to the catalog about aggregates and functions, from the planner's side and the node.
 */
#ifndef PMACCEL_AGG_CATALOG_H
#define PMACCEL_AGG_CATALOG_H

#include "access/htup.h"
#include "nodes/parsenodes.h"

/* Raises the error that a stock plan would, unless the role has EXECUTE on the function. */
extern void require_execute(Oid function, Oid role, ObjectType type);

/* Returns the aggregate's row of pg_aggregate, for the caller to ReleaseSysCache(). */
extern HeapTuple look_up_aggregate(const Aggref *aggref);

/* Returns the role that must be allowed to execute the aggregate's support functions. */
extern Oid aggregate_owner(const Aggref *aggref);

#endif
