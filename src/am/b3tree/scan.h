/*
 * Scans of a b3tree index.
 */
#ifndef PMACCEL_B3TREE_SCAN_H
#define PMACCEL_B3TREE_SCAN_H

#include "access/amapi.h"

/* Sets the scan callbacks. */
extern void b3tree_describe_scans(IndexAmRoutine *routine);

#endif
