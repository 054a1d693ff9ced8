/*
 * Live views: GROUP BY queries whose answers are kept current.  README.md explains how.  This is
 * what _PG_init() and the files of this folder call of each other, apart from fold.h and pass.h.
 */
#ifndef PMACCEL_LIVE_H
#define PMACCEL_LIVE_H

#include "live/parts/registry.h"

/* ddl.c: installs every hook, and defines the setting.  Call it before settings_init(). */
extern void live_init(void);

/* ddl.c: takes the locks for dropping a view, in the order in which readers and writers do. */
extern void live_view_lock_for_drop(Oid oid);

/* ddl.c: whether this transaction has created, replaced or altered any function. */
extern bool transaction_has_changed_function(void);

/* ties.c: makes the state tables depend on the view, and belong to its owner.  Lock it first. */
extern void live_view_tie_parts(const LiveView *view);

/* ties.c: the same after any command, if they need it and the user owns the view. */
extern void live_view_mend_ties(const LiveView *view);

/* folder.c */
extern void folder_init(void);

/* functions.c: raises an error unless the user owns the relation. */
extern void require_ownership(Oid relation);

#endif
