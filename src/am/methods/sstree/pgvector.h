/*
 * pgvector's type "vector", for the extension pmaccel_vector.
 */
#ifndef PMACCEL_SSTREE_PGVECTOR_H
#define PMACCEL_SSTREE_PGVECTOR_H

#include "am/methods/sstree/vector.h"

/* If this is that type, turns a description of real[] into one of it. */
extern bool pgvector_describe(Oid type, VectorType *description);

#endif
