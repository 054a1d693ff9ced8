/*
 * Runs the batches of a call on the device, and turns what comes back into answers.
 */
#ifndef PMACCEL_GPU_SEARCH_H
#define PMACCEL_GPU_SEARCH_H

#include <vector>

#include "gpu/library.h"

void search_mirrors(GpuQuery *queries, uint32_t count, GpuTally &tally);

/* How many nodes PSB reads for these queries, on average. */
double probe_mirror(GpuMirror *mirror, const std::vector<std::vector<char>> &vectors,
					uint32_t wanted);

#endif
