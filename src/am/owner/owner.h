/*
 * Runs work that calls an index's functions as the table's owner.  Workers and repairs use it,
 * since they compare keys.  pmaccel_check() and the writing of a first log also evaluate
 * expressions.
 */
#ifndef PMACCEL_OWNER_H
#define PMACCEL_OWNER_H

#include "utils/rel.h"

typedef void (*IndexAction)(Relation heap, Relation index);

/* The action may run a second time, after an error, so it must be safe to repeat. */
extern void run_as_owner(Relation heap, Relation index, IndexAction action);

#endif
