/*
 * Live views: GROUP BY queries whose answers are kept current.  README.md explains how.  This is
 * what _PG_init() and the files of this folder call of each other, apart from fold.h.
 */
#ifndef PMACCEL_LIVE_H
#define PMACCEL_LIVE_H

#include "live/parts/registry.h"

/* ddl.c: installs every hook, and defines the setting.  Call it before settings_init(). */
extern void live_init(void);

/* ddl.c: makes the state tables depend on the view, and belong to its owner. */
extern void live_view_tie_parts(const LiveView *view);

/* ddl.c: takes the locks for dropping a view, in the order in which readers and writers do. */
extern void live_view_lock_for_drop(Oid oid);

/* folder.c */
extern void folder_init(void);

/* functions.c: raises an error unless the user owns the relation. */
extern void require_ownership(Oid relation);

#endif
