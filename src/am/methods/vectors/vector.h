/*
 * The types that sstree takes as vectors: real[], point, and those that pgvector has distances for.
 * A VectorType tells sstree's method, and pmaccel_knn(), how to get at a value's coordinates.
 */
#ifndef PMACCEL_VECTORS_VECTOR_H
#define PMACCEL_VECTORS_VECTOR_H

#include "fmgr.h"

#include "index/sstree/sstree.h"

#define METRICS (SSTREE_JACCARD + 1)
#define POINT_DIMENSIONS 2

typedef struct VectorType
{
	SstreeShape shape; /* first, since this serves as PoolIndex.shape */
	Oid type;

	/* Whose order the shape reproduces.  NULL for a metric that the type does not have. */
	PGFunction distance_operators[METRICS];

	/* Finds a value's coordinates and their size in bytes, or raises an error.  May detoast. */
	const void *(*unpack)(Datum value, uint32 *size);

	/* Allocates a value with these coordinates. */
	Datum (*pack)(const void *coordinates, uint32 size);

	/* Would unpack() succeed?  NULL if it always does. */
	bool (*is_sound)(Datum value);

	/* Makes coordinates of numbers, with the rounding and the errors of a cast. */
	void (*convert)(const struct VectorType *type, const double *numbers, uint32 dimensions,
					void *coordinates);
} VectorType;

static inline bool
vector_can_unpack(const VectorType *type, Datum value)
{
	return type->is_sound == NULL || type->is_sound(value);
}

/* Returns false if sstree does not take the type. */
extern bool vector_type_find(Oid type, VectorType *found);

extern const char *metric_operator_name(SstreeMetric metric);

extern void vector_require_finite(const float *elements, int length);
extern void vector_raise_empty(void) __attribute__((noreturn));
extern void vector_raise_mismatch(uint32 left, uint32 right) __attribute__((noreturn));

#endif
