/*
 * LookupOps.aim and LookupOps.expected_aim for b3tree and buckethash.  The word is the prefix of
 * the value that the first column must equal.
 */
#ifndef PMACCEL_ORDERED_AIM_H
#define PMACCEL_ORDERED_AIM_H

#include "am/methods/lookup_ops.h"
#include "am/methods/ordered/conditions.h"

extern Aim ordered_aim(const Conditions *conditions, const ScanKeyData *keys, int key_count,
					   uint64 *word, bool *flag);

extern Aim ordered_expected_aim(const void *shape, const IndexPath *path);

#endif
