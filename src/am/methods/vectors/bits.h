/*
 * Lets sstree index the type "bit" by pgvector's distances.  Called by pgvector.c.
 */
#ifndef PMACCEL_VECTORS_BITS_H
#define PMACCEL_VECTORS_BITS_H

#include "am/methods/vectors/vector.h"

/* Sets all that says how a value is stored. */
extern void bits_describe(VectorType *type);

#endif
