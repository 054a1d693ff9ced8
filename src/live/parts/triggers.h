/*
 * The triggers by which a live view sees changes.  The table and each of its partitions have a set,
 * since a statement fires only those of the relation that it names.  They are internal, so pg_dump
 * leaves them out, and they are made again after a restore.
 */
#ifndef PMACCEL_LIVE_TRIGGERS_H
#define PMACCEL_LIVE_TRIGGERS_H

#include "utils/reltrigger.h"

#include "live/parts/registry.h"

/* A trigger's first argument is the view.  It has a second if its relation's rows are gathered. */
#define GATHERING_ARGUMENTS 2

/* What one relation has of one view's triggers. */
typedef struct TriggerSet
{
	List *oids;
	uint64 version;
	bool is_whole; /* none is missing, and each fires under the replication roles that it should */
	bool any_is_disabled;
} TriggerSet;

extern TriggerSet triggers_examine(Oid view, Oid relation);

/* Replaces any that the relation has.  It takes the locks, and checks no permission. */
extern void triggers_renew(const LiveView *view, Oid relation);

/* Drops the view's triggers from the relations that are no longer partitions of its table. */
extern void triggers_drop_strays(const LiveView *view);

/* Whether the relation is the table, or a partition of it at any level. */
extern bool is_within(Oid relation, Oid table);

/* The view that a trigger's argument names. */
extern Oid view_of_trigger(const char *argument);

/* Whether a statement's rows come from partition_rows.h, and not from its transition tables. */
static inline bool
trigger_gathers_rows(const Trigger *trigger)
{
	return trigger->tgnargs == GATHERING_ARGUMENTS;
}

#endif
