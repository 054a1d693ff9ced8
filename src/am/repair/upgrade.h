/*
 * Gives an index of format 1 its log.  repair.c calls this, and then loads a pool as for any index.
 */
#ifndef PMACCEL_UPGRADE_H
#define PMACCEL_UPGRADE_H

#include "am/pools/handle.h"

/* Does nothing if the log has its base.  Needs the maintenance lock, and run_as_owner(). */
extern void upgrade_if_needed(IndexHandle *handle, Relation heap, Relation index);

#endif
