/*
 * The library's edge: it checks the arguments, and turns exceptions into statuses.
 */
#include <stdio.h>

#include <exception>

#include "gpu/cuda/mirror.h"
#include "gpu/cuda/search.h"

static char last_fault[256];

template <typename Work>
static GpuStatus
guarded(Work work) noexcept
{
	try
	{
		work();
		return GPU_OK;
	}
	catch (const Failure &failure)
	{
		(void) snprintf(last_fault, sizeof(last_fault), "could not %s: %s", failure.action,
						failure.cause);
		return failure.status;
	}
	catch (const std::exception &exception)
	{
		(void) snprintf(last_fault, sizeof(last_fault), "the device library failed: %s",
						exception.what());
		return GPU_FAILED;
	}
}

static void
require(bool condition, const char *cause)
{
	if (!condition)
		throw Failure{GPU_FAILED, "accept a request", cause};
}

/* The answer to one small query shows that the device can run this library's kernels. */
static void
try_kernels()
{
	const float vector = 1;
	GpuMirror mirror({GPU_EUCLIDEAN, 1, sizeof(float), false}, 1);
	GpuMirror *mirrors[] = {&mirror};
	uint64_t candidate = 0;
	GpuQuery query = {mirrors, 1, GPU_BRUTE_FORCE, &vector, 0, 1, &candidate, 0, 0};
	GpuTally tally = {};

	mirror.add(1, &vector);
	mirror.finish(DEGREE);
	search_mirrors(&query, 1, tally);
	if (candidate != 1)
		throw Failure{GPU_FAILED, "use the device", "it gave a wrong answer"};
}

static GpuStatus
open_library(void (*pulse)(), GpuDevice *device)
{
	return guarded(
		[&]
		{
			*device = device_open(pulse);
			try_kernels();
		});
}

static const char *
fault()
{
	return last_fault;
}

static uint64_t
peak_bytes(const GpuShape *shape, uint32_t capacity)
{
	return GpuMirror::peak_bytes(*shape, capacity);
}

static GpuStatus
mirror_begin(const GpuShape *shape, uint32_t capacity, GpuMirror **mirror)
{
	return guarded(
		[&]
		{
			require(shape->dimensions >= 1 && shape->dimensions <= GPU_MAX_DIMENSIONS,
					"the number of dimensions is out of range");
			require(
				shape->coordinate_size == sizeof(float) ||
					(shape->coordinate_size == sizeof(double) && shape->metric == GPU_EUCLIDEAN),
				"the coordinates do not suit the distance");
			require(capacity <= GPU_MAX_VECTORS, "there are too many vectors");
			*mirror = new GpuMirror(*shape, capacity);
		});
}

static GpuStatus
mirror_add(GpuMirror *mirror, uint64_t tag, const void *vector)
{
	return guarded([&] { mirror->add(tag, vector); });
}

static GpuStatus
mirror_finish(GpuMirror *mirror, uint32_t fanout, GpuMirrorFacts *facts)
{
	return guarded(
		[&]
		{
			require(fanout >= 2 && fanout <= DEGREE, "the fanout is out of range");
			*facts = mirror->finish(fanout);
		});
}

static void
mirror_drop(GpuMirror *mirror)
{
	delete mirror;
}

static void
require_sound(const GpuQuery &query)
{
	require(query.wanted >= 1 && query.wanted <= GPU_MAX_CANDIDATES,
			"the number of candidates is out of range");
	require(query.mirror_count > 0, "a query names no mirror");
	for (uint32_t i = 1; i < query.mirror_count; i++)
		require(query.mirrors[i]->shape.dimensions == query.mirrors[0]->shape.dimensions,
				"a query's mirrors differ in their dimensions");
}

static GpuStatus
search(GpuQuery *queries, uint32_t count, GpuTally *tally)
{
	return guarded(
		[&]
		{
			for (uint32_t i = 0; i < count; i++)
				require_sound(queries[i]);
			search_mirrors(queries, count, *tally);
		});
}

const GpuLibrary pmaccel_gpu_library = {
	GPU_LIBRARY_VERSION, open_library,  fault,       peak_bytes, mirror_begin,
	mirror_add,          mirror_finish, mirror_drop, search,
};
