/*
 * Batched Index Join: a nested loop that looks up the keys of many outer rows at once.  README.md
 * has the design.  module.c calls batch_join_init(); the rest is for this folder.
 */
#ifndef PMACCEL_JOIN_H
#define PMACCEL_JOIN_H

#include "nodes/extensible.h"

#define JOIN_NODE_NAME "Batched Index Join"

/* Defines pmaccel.batch_join, and installs the hooks. */
extern void batch_join_init(void);

/* The plan's outer child is a NestLoop, and its custom_private lists that child's columns. */
extern const CustomScanMethods batch_join_scan_methods;

#endif
