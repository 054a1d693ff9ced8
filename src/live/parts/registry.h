/*
 * The live views of this database, as each backend caches them.
 *
 * No table lists them.  A view is live if two materialized views name it in a call of
 * pmaccel_live_states(), and those are its state tables.  So pg_dump keeps all that matters without
 * knowing of it.
 *
 * What these functions return stays in memory until the transaction ends, even if it is outdated.
 */
#ifndef PMACCEL_LIVE_REGISTRY_H
#define PMACCEL_LIVE_REGISTRY_H

#include "storage/lock.h"

#include "am/owner/owner.h"
#include "live/states/shape.h"

#define STATES_FUNCTION "pmaccel_live_states"
#define CAPTURE_FUNCTION "pmaccel_live_capture"

typedef struct LiveView
{
	Oid view;
	Oid folded;   /* the state table with one row for each hash */
	Oid unfolded; /* the one to which writers append */
	const char *search_path;

	/* Set by live_view_shape(). */
	bool is_analyzed;
	Shape *shape;
	const char *refusal;
	Oid rule;
	uint64 stamp; /* differs for each version of the view's rule, and of the functions in it */

	bool is_listed;                        /* so it hears of changes to its relations */
	struct Standing *standing;             /* standing.c's */
	VirtualTransactionId *earlier_writers; /* rebuild.c's */
	MemoryContext memory;
} LiveView;

extern void registry_init(void);

extern List *live_views(void);

/* Each returns NULL if there is none. */
extern LiveView *live_view_find(Oid view);
extern LiveView *live_view_of_state_table(Oid relation);

/* NULL if the query is unfit, as when one of its functions has been made volatile. */
extern Shape *live_view_shape(LiveView *view);

/* For a view that has ceased to be live since a plan was made.  It has no state tables. */
extern LiveView *live_view_former(Oid view);

/* The extension's function of this name, or InvalidOid. */
extern Oid live_function(const char *name);

/* The catalog row's version, as a hash. */
extern uint64 row_version(HeapTuple row);

/* InvalidOid if the relation is gone. */
extern Oid relation_owner(Oid relation);

extern bool has_row_security(Oid table);

/* Begins to act as the view's owner.  Call owner_leave() afterwards. */
extern void live_view_enter(LiveView *view, bool runs_queries, Identity *caller);

/* Whether dropping the view drops the state table.  A restore loses that dependency. */
extern bool state_table_is_tied(Oid state_table, Oid view);

/* The objects of one catalog that depend on an object. */
extern List *dependents_of(Oid catalog, Oid object, Oid dependents_catalog);

#endif
