/*
 * Lets sstree index the types "vector", "halfvec" and "bit" by pgvector's distances, for the
 * extension pmaccel_vector.  Called by vector_type_find().
 */
#ifndef PMACCEL_VECTORS_PGVECTOR_H
#define PMACCEL_VECTORS_PGVECTOR_H

#include "am/methods/vectors/vector.h"

/* "found" describes real[] on entry.  If "type" is pgvector's, makes it describe that instead. */
extern bool pgvector_describe(Oid type, VectorType *found);

extern bool pgvector_is_sparse(Oid type);

#endif
