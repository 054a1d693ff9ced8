/*
 * Finds a basis for a tree's vectors, and decides whether to use it.
 */
#ifndef PMACCEL_SSTREE_TRAINING_H
#define PMACCEL_SSTREE_TRAINING_H

#include "index/sstree/basis.h"
#include "index/sstree/kmeans.h"

/* A wider point would cost a search about as much as a plain tree's. */
#define MOST_POINT_WIDTH 192

/* Vectors of floats, all of kind PACK_TREE. */
typedef struct Population
{
	const PoolHost *host;
	const Member *members;
	uint32_t count;
	uint32_t dimensions;
	uint32_t forced_width;
} Population;

/* One of a sample that is spread evenly.  Samples with other phases, in [0, 1), differ. */
static inline const float *
sample_vector(const Population *population, uint32_t which, uint32_t size, double phase)
{
	return (const float *) population
		->members[(size_t) ((which + phase) * population->count / size)]
		->body;
}

/* The memory that training will take, if it may take this much.  Zero if it will not be tried. */
extern size_t ss_training_bytes(uint32_t dimensions, size_t allowed);

/* The most that a member of a projected tree takes, with any basis that training can give. */
extern size_t ss_most_sketch_bytes(uint32_t dimensions);

/* What the last two functions here take, beside the scratch for one vector. */
#define APPRAISAL_BYTES (80U << 10)

/* Writes a basis to the pool, or leaves the view without a matrix if none would pay. */
extern PoolStatus ss_train(Pool *pool, const Population *population, size_t allowed,
						   BasisView *basis);

/* Sets the space that makes searches cheapest, and the leftover.  False if a plain tree is best. */
extern bool ss_choose_space(const Population *population, BasisView *basis);

/* Are these vectors like those that the basis was made for? */
extern bool ss_basis_suits(const Population *population, const BasisView *basis);

#endif
