/*
 * The parts of buckethash's Method that have files of their own.  buckethash_method.c puts them
 * together.
 */
#ifndef PMACCEL_BUCKETHASH_CALLBACKS_H
#define PMACCEL_BUCKETHASH_CALLBACKS_H

#include "am/pools/method.h"

typedef struct BhOptions
{
	int32 varlena_header;
	int fillfactor;
} BhOptions;

extern void *buckethash_load_begin(PoolIndex *target, Relation index, const IndexInfo *info,
								   uint64 count);
extern PoolStatus buckethash_load_add(void *builder, const IndexEntry *entry, bool alive);
extern PoolStatus buckethash_load_finish(void *builder);

extern const struct LookupOps buckethash_lookup_ops;
extern const struct ScanOps buckethash_scan_ops;

#endif
