/*
 * The part of on_conflict.h that serves a partitioned table, whose partitions may have unique
 * indexes of ours.  on_conflict.c calls it.
 */
#ifndef PMACCEL_PARTITION_SCOUT_H
#define PMACCEL_PARTITION_SCOUT_H

#include "nodes/execnodes.h"

extern void partition_scout_init(void);

/* Call in the query's memory, before the node has run. */
extern void partition_scout_attach(ModifyTableState *upsert);

#endif
