/*
 * Vectors for the tests of sstree, each a function of the seed and its row.
 */
#ifndef PMACCEL_TEST_SSTREE_VECTORS_H
#define PMACCEL_TEST_SSTREE_VECTORS_H

#include "index/sstree/sstree.h"
#include "support.h"

#define VECTOR_WORDS (SSTREE_MAX_DIMENSIONS / 2)

typedef struct VectorForm
{
	SstreeShape shape; /* first, so that a form serves as a shape */
	uint32_t dimensions;
	double (*coordinate)(RowId row, uint32_t which);
} VectorForm;

extern const VectorForm clustered_form;       /* what the trees are for */
extern const VectorForm coarse_form;          /* the same, with coarse codes */
extern const VectorForm lattice_form;         /* mostly ties and copies */
extern const VectorForm extreme_form;         /* floats of every magnitude */
extern const VectorForm long_form;            /* codes at the ends of their range */
extern const VectorForm point_form;           /* doubles of every magnitude, infinite and NaN too */
extern const VectorForm parallel_form;        /* far from zero, and a few roundings apart */
extern const VectorForm thin_form;            /* near a small subspace, so that projection pays */
extern const VectorForm short_projected_form; /* the like, but small enough to crash often */

/* The same vectors, always projected to points of this width. */
extern VectorForm projected_form(const VectorForm *form, uint32_t width);

/* The same vectors, ranked by sums in single precision. */
extern VectorForm rough_form(const VectorForm *form);

/* The same vectors in half precision, where they fit it. */
extern VectorForm halved_form(const VectorForm *form);

/* Their signs, as bits. */
extern VectorForm signs_form(const VectorForm *form);

/* What every form's shape gives as its memory limit. */
extern size_t vector_memory_limit;

/* Some entries are NULL. */
extern IndexEntry vector_entry(const void *form, RowId row, uint64_t *body);

extern PoolStatus vector_build(PoolIndex *index, IndexEntry *entries, size_t count);

/* Looks among the nearest neighbours of the entry's own vector. */
extern PoolStatus vector_search(PoolIndex *index, const IndexEntry *entry, bool *found);

#endif
