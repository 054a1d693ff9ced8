/*
 * Plans a call for search.cpp: which kernel searches each mirror for each query, which queries
 * share a pass, and how many blocks a pass gets.  Planning touches no device memory.
 */
#ifndef PMACCEL_GPU_PLAN_H
#define PMACCEL_GPU_PLAN_H

#include <vector>

#include "gpu/cuda/kernels.h"

struct PassPlan
{
	const GpuMirror *mirror;
	std::vector<uint32_t> queries; /* by their numbers in the batch */
	uint32_t most_wanted;
	uint32_t slices;
};

/* It may have no passes. */
struct LaunchPlan
{
	SearchKernel kernel;
	std::vector<PassPlan> passes;
	size_t shared_bytes;
	uint32_t blocks;
};

/* Consecutive queries of a call, which are answered by one launch of each kernel. */
struct Batch
{
	GpuQuery *queries;
	uint32_t count;
	LaunchPlan psb;
	LaunchPlan brute_force;
};

/* Adds the searches by each kernel to the tally. */
std::vector<Batch> plan_batches(GpuQuery *queries, uint32_t count, GpuTally &tally);

#endif
