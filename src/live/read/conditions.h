/*
 * Conditions on a live view's keys, in a query that reads the view.  Equalities on all keys let the
 * read look its groups up.  Any of them narrows the view's query, if the read has to run that.
 */
#ifndef PMACCEL_LIVE_CONDITIONS_H
#define PMACCEL_LIVE_CONDITIONS_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "live/states/shape.h"

/*
 * For the planner.  If the clause compares a key of the groups with something that is fixed during
 * a scan, or tests it for null, this returns it with the key on the left.  Otherwise it returns
 * NULL.
 */
extern Expr *condition_from_clause(const Shape *shape, RelOptInfo *groups, Expr *clause,
								   PlannerInfo *root);

/* How many lookups the conditions call for, or -1 if they leave some key open. */
extern double conditions_count_lookups(const Shape *shape, const List *conditions,
									   PlannerInfo *root);

/* For the executor, which gets the same conditions from its plan. */
typedef struct Conditions Conditions;

extern Conditions *conditions_prepare(const Shape *shape, List *clauses, PlanState *scan);

/* Computes the values, in the current memory context.  Call it before the functions below. */
extern void conditions_evaluate(Conditions *conditions);

/* The different hashes to look up.  Returns false if all groups must be read. */
extern bool conditions_hashes(const Conditions *conditions, uint64 **hashes, size_t *count);

/* The same conditions on the table, with constants for the values. */
extern List *conditions_for_table(const Conditions *conditions);

#endif
