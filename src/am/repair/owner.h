/*
 * Runs work that evaluates an index's functions as the table's owner.  Recovery, rebuilds and
 * pmaccel_check() use it.
 */
#ifndef PMACCEL_OWNER_H
#define PMACCEL_OWNER_H

#include "utils/rel.h"

typedef void (*IndexAction)(Relation heap, Relation index);

/* The action may run a second time, after an error, so it must be safe to repeat. */
extern void run_as_owner(Relation heap, Relation index, IndexAction action);

#endif
