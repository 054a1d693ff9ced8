/*
 * Making a pool from a table.
 */
#ifndef PMACCEL_BUILD_H
#define PMACCEL_BUILD_H

#include "am/handle.h"

extern IndexBuildResult *adapter_build(Relation heap, Relation index, struct IndexInfo *info);
extern void adapter_build_empty(Relation index);
extern char *adapter_build_phase_name(int64 phase);

/* Replaces the pool beside running transactions.  Needs the maintenance lock. */
extern void rebuild_pool(IndexHandle *handle, Relation heap, Relation index);

#endif
