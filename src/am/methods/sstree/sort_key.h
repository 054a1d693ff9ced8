/*
 * Spares the executor the distances that a query only orders by.  sstree's init() installs the
 * planner hook, and scan.c reports each "misfit": a row whose vector has another length than the
 * query.
 */
#ifndef PMACCEL_SSTREE_SORT_KEY_H
#define PMACCEL_SSTREE_SORT_KEY_H

#include "fmgr.h"
#include "nodes/pathnodes.h"

extern void sort_key_init(void);

/* For a path with the final target, whose sort keys nothing will read.  May return it as it is. */
extern Path *sort_key_omit(PlannerInfo *root, Path *path);

/* A scan calls this before it returns a row whose length differs from the query's. */
extern void sort_key_note_misfit(void);

extern PGDLLEXPORT Datum pmaccel_met_misfit(PG_FUNCTION_ARGS);

#endif
