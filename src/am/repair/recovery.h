/*
 * Recovering a pool in place after a crash.
 */
#ifndef PMACCEL_RECOVERY_H
#define PMACCEL_RECOVERY_H

#include "am/pools/handle.h"

/* Needs the maintenance lock.  Returns false, with the reason in the pool's fault, if it is
 * damaged. */
extern bool recover_pool(IndexHandle *handle, Relation heap, Relation index);

#endif
