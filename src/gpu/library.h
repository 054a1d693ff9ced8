/*
 * The device library: all that the worker knows of CUDA.  It is built apart from the extension and
 * loaded with dlopen().  One thread at a time may call it.  See the README in this folder.
 */
#ifndef PMACCEL_GPU_LIBRARY_H
#define PMACCEL_GPU_LIBRARY_H

#include <stdbool.h>
#include <stdint.h>

/* Raise it with any change to this file. */
#define GPU_LIBRARY_VERSION 2
#define GPU_LIBRARY_SYMBOL "pmaccel_gpu_library"

/* Together these keep a block within the 48 kB of shared memory that every device gives it. */
#define GPU_MAX_DIMENSIONS 8192
#define GPU_MAX_CANDIDATES 512

/* Positions in a mirror, and the leaves below a node, are counted in 32 bits. */
#define GPU_MAX_VECTORS (UINT32_C(1) << 31)

/* The paper's best degree. */
#define GPU_DEGREE 128

#define GPU_NAME_SIZE 128

typedef enum GpuStatus
{
	GPU_OK,
	GPU_NO_MEMORY, /* on the device; the call may succeed once a mirror is dropped */
	GPU_FAILED     /* only a new process can use the device again */
} GpuStatus;

typedef enum GpuMetric
{
	GPU_EUCLIDEAN,
	GPU_COSINE,
	GPU_NEGATIVE_INNER_PRODUCT
} GpuMetric;

typedef enum GpuKernel
{
	GPU_FASTER_KERNEL,
	GPU_PSB,
	GPU_BRUTE_FORCE
} GpuKernel;

typedef struct GpuShape
{
	GpuMetric metric;
	uint32_t dimensions;
	uint32_t coordinate_size; /* of a float, or for Euclidean distance also of a double */
	bool single_precision;    /* the caller computes its own distances in floats, not doubles */
} GpuShape;

typedef struct GpuDevice
{
	char name[GPU_NAME_SIZE];
	uint64_t free_bytes;
	uint64_t peak_bandwidth; /* of its memory, in bytes a second; 0 if the driver does not say */
} GpuDevice;

/* A tree on the device, of vectors that never change. */
typedef struct GpuMirror GpuMirror;

typedef struct GpuMirrorFacts
{
	uint64_t vectors;
	uint64_t bytes;    /* of device memory */
	double read_share; /* the nodes that a typical PSB search reads, over the number of leaves */
} GpuMirrorFacts;

/*
 * The answer is exact in this sense: every vector of the mirrors whose distance, as the caller
 * computes it, is at least "passed" and less than "limit" has its tag among the candidates.
 */
typedef struct GpuQuery
{
	GpuMirror *const *mirrors; /* at least one, and all of one shape */
	uint32_t mirror_count;
	GpuKernel kernel;
	const void *vector;
	double passed;
	uint32_t wanted;

	uint64_t *candidates; /* room for as many as are wanted */
	uint32_t candidate_count;
	double limit;
} GpuQuery;

typedef struct GpuTally
{
	/* Searches of one mirror for one query, by each kernel. */
	uint64_t psb;
	uint64_t brute_force;

	/* The size of the leaves and inner nodes that blocks read, from a cache or from memory. */
	uint64_t bytes_read;
} GpuTally;

typedef struct GpuLibrary
{
	uint32_t version;

	/* Opens the first device.  From then on "pulse" is called whenever the device has done work. */
	GpuStatus (*open)(void (*pulse)(void), GpuDevice *device);

	/* Why the last call failed. */
	const char *(*fault)(void);

	/* The device memory that making a mirror takes.  It keeps about half. */
	uint64_t (*peak_bytes)(const GpuShape *shape, uint32_t capacity);

	/* After a failure of the last two, drop the mirror.  The fanout is from 2 to GPU_DEGREE. */
	GpuStatus (*mirror_begin)(const GpuShape *shape, uint32_t capacity, GpuMirror **mirror);
	GpuStatus (*mirror_add)(GpuMirror *mirror, uint64_t tag, const void *vector);
	GpuStatus (*mirror_finish)(GpuMirror *mirror, uint32_t fanout, GpuMirrorFacts *facts);
	void (*mirror_drop)(GpuMirror *mirror);

	/* Answers the queries together, and adds to the tally. */
	GpuStatus (*search)(GpuQuery *queries, uint32_t count, GpuTally *tally);
} GpuLibrary;

#ifdef __cplusplus
extern "C" __attribute__((visibility("default"))) const GpuLibrary pmaccel_gpu_library;
#endif

#endif
