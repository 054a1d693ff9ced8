/*
 * The types that sstree takes as vectors.
 */
#ifndef PMACCEL_SSTREE_VECTOR_H
#define PMACCEL_SSTREE_VECTOR_H

#include "fmgr.h"

#include "index/sstree/sstree.h"

typedef struct VectorType
{
	SstreeShape shape; /* first, since this serves as PoolIndex.shape */
	Oid type;
	PGFunction distance_operator; /* whose order the shape's distance reproduces */

	/* Finds a value's coordinates and their size in bytes, or raises an error.  May detoast. */
	const void *(*unpack)(Datum value, uint32 *size);
} VectorType;

/* NULL if there is none. */
extern const VectorType *vector_type_find(Oid type);

#endif
