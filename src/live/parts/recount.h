/*
 * Computes marked groups again from the table; see state_is_marked().  A read or a fold gathers all
 * that it meets, and then runs one query for them under its own snapshot.
 */
#ifndef PMACCEL_LIVE_RECOUNT_H
#define PMACCEL_LIVE_RECOUNT_H

#include "live/parts/registry.h"
#include "live/states/bundler.h"

typedef struct Recount Recount;

/* It lives in the current memory context.  "members" is from the view's Standing. */
extern Recount *recount_begin(LiveView *view, const List *members);

/* Asks for all the groups of one hash.  "groups" is from bundle_groups(). */
extern void recount_add(Recount *recount, uint64 hash, Bytes groups);

/* Returns their whole bundles, or NULL if none was asked for.  It ends the Recount. */
extern Bundler *recount_run(Recount *recount, Snapshot snapshot);

#endif
