/*
 * Adding a row to an index.
 */
#ifndef PMACCEL_INSERT_H
#define PMACCEL_INSERT_H

#include "access/amapi.h"

extern bool adapter_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid,
						   Relation heap, IndexUniqueCheck check, bool unchanged,
						   struct IndexInfo *info);

#endif
