/*
 * Lets sstree index pgvector's type "vector", for the extension pmaccel_vector.  Called by
 * vector_type_find().
 */
#ifndef PMACCEL_SSTREE_PGVECTOR_H
#define PMACCEL_SSTREE_PGVECTOR_H

#include "am/methods/sstree/vector.h"

/* "found" describes real[] on entry.  If "type" is pgvector's, makes it describe that instead. */
extern bool pgvector_describe(Oid type, VectorType *found);

#endif
