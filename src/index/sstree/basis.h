/*
 * Projection onto the principal directions.
 */
#ifndef PMACCEL_SSTREE_BASIS_H
#define PMACCEL_SSTREE_BASIS_H

#include "index/sstree/geometry.h"

/* A basis whose header was copied and checked.  It has no matrix if there is no basis. */
typedef struct BasisView
{
	PoolOffset page;
	uint32_t dimensions;
	uint32_t components;
	Space space;
	uint64_t gain;
	double leftover;
	const int16_t *matrix;
} BasisView;

/* The page may be zero. */
extern PoolStatus ss_basis_read(Pool *pool, PoolOffset page, BasisView *basis);

/* Copies a basis from private memory into a chain of its own, and points the view there. */
extern PoolStatus ss_basis_write(Pool *pool, BasisView *basis);

/* A gain that is true of the matrix, or zero if its sums could overflow. */
extern uint64_t ss_basis_gain(const PoolHost *host, const BasisView *basis);

/* The stages that follow a point of this width. */
extern Space ss_basis_space(const BasisView *basis, uint32_t width);

/* One vector in the basis. */
typedef struct Projection
{
	double length;
	double unit;     /* what one of the integers below is worth */
	uint64_t square; /* the whole vector's squared length, in those units */
	int32_t sums[MAX_COMPONENTS + DETAIL_COMPONENTS]; /* zeros past the components */
} Projection;

/* Up to MULTIPLIED_TOGETHER.  The scratch is a wide_length() of doubles, and of integers each. */
extern void ss_project(const BasisView *basis, const void *const *vectors, uint32_t count,
					   double *wide, int16_t *rounded, Projection *projections);

/* Walks along a projection, component by component. */
typedef struct ComponentCursor
{
	const Projection *projection;
	uint32_t next;
	uint64_t square; /* of what is left; wraps if the basis is damaged */
} ComponentCursor;

static inline ComponentCursor
component_cursor(const Projection *projection)
{
	return (ComponentCursor){projection, 0, projection->square};
}

/* Gives the next components, and returns the length of the rest. */
extern double ss_take_components(ComponentCursor *cursor, uint32_t count, double *components);

/* What a projected tree keeps of a vector. */
extern void ss_sketch(const Projection *projection, Space space, float *point, Detail *details);

/* The same for a query.  Its point is wide, and its stages are those of its direction. */
extern void ss_sketch_query(const Projection *projection, Space space, double *point,
							QueryStage *stages);

#endif
