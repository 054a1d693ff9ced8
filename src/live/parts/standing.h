/*
 * Whether a live view's states can be trusted, as far as the catalogs tell.
 *
 * The states are right if every change to the table since they were built has gone through the
 * view's triggers.  We do not try to catch each command that could break that.  Instead a view's
 * header holds the fingerprint of the catalogs under which it was built, and every read compares
 * that with the present one.  The fingerprint covers the versions of the view's rule, functions and
 * triggers, and the files of the table, its partitions and the state tables.  None of these ever
 * returns to an earlier value.
 */
#ifndef PMACCEL_LIVE_STANDING_H
#define PMACCEL_LIVE_STANDING_H

#include "live/parts/registry.h"

typedef struct Standing
{
	bool is_current;
	List *members; /* the OIDs of the table and of all its partitions, parents first */

	/* A sum, with one term for the query and one for each member. */
	uint64 fingerprint;

	/* Why no states can be kept now, or NULL. */
	const char *obstacle;
	bool lacks_only_triggers; /* so triggers_renew() would remove the obstacle */

	MemoryContext memory;
} Standing;

/*
 * Locks every member, in at least AccessShareLock mode, and returns the standing as of now.  The
 * view must have a shape.  The result stays in memory until the transaction ends.
 */
extern const Standing *standing_lock(LiveView *view, LOCKMODE mode);

/* For the registry, when a relation has changed.  InvalidOid stands for all. */
extern void standing_invalidate(LiveView *view, Oid relation);

/* One member's term of the fingerprint. */
extern uint64 member_term(Oid view, Oid member);

/* Why the relation cannot be a live view's table, or one of its partitions; or NULL. */
extern const char *member_obstacle(Oid member, bool is_root);

#endif
