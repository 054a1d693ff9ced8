#ifndef PMACCEL_SSTREE_VALIDATE_H
#define PMACCEL_SSTREE_VALIDATE_H

#include "access/amapi.h"

/* The Euclidean distance. */
#define SSTREE_DISTANCE_STRATEGY 1

/* Why an index of this operator family would not give the order that it promises, or NULL. */
extern const char *sstree_family_fault(Oid family, Oid type);

extern bool sstree_validate(Oid operator_class);

#endif
