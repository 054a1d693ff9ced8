/*
 * The callbacks for building an index, for method_routine().
 */
#ifndef PMACCEL_BUILD_H
#define PMACCEL_BUILD_H

#include "am/pools/method.h"

/* ambuild, ambuildempty and ambuildphasename */
extern IndexBuildResult *adapter_build(Relation heap, Relation index, IndexInfo *info);
extern void adapter_build_empty(Relation index);
extern char *adapter_build_phase_name(int64 phase);

#endif
