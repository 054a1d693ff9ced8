/*
 * The upkeep lock of an index.  It is held to recover, rebuild, sweep, tidy or verify a pool, or
 * to change its state.  Scans and plain inserts do without it.  It may be taken again by its
 * holder.
 */
#ifndef PMACCEL_UPKEEP_H
#define PMACCEL_UPKEEP_H

#include "utils/rel.h"

extern void upkeep_lock(Relation index);
extern bool upkeep_try_lock(Relation index);
extern void upkeep_unlock(Relation index);

/* Lets go of what the subtransaction now aborting had taken. */
extern void upkeep_abort(void);

#endif
