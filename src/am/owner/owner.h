/*
 * Runs work that calls an index's functions as the table's owner.  Workers and repairs use it,
 * since they compare keys.  pmaccel_check() and the writing of a first log also evaluate
 * expressions.  Live views use the first two functions for theirs.
 */
#ifndef PMACCEL_OWNER_H
#define PMACCEL_OWNER_H

#include "utils/rel.h"

/* What owner_enter() has changed. */
typedef struct Identity
{
	Oid user;
	int security;
	int nest_level; /* zero if no setting was to be changed */
} Identity;

/*
 * Begins a security-restricted operation as a role, on a search path unless that is NULL.  After an
 * error, the abort of the transaction or subtransaction ends it.
 */
extern void owner_enter(Oid role, const char *search_path, Identity *caller);
extern void owner_leave(const Identity *caller);

typedef void (*IndexAction)(Relation heap, Relation index);

/* The action may run a second time, after an error, so it must be safe to repeat. */
extern void run_as_owner(Relation heap, Relation index, IndexAction action);

#endif
