/*
 * The buffer: the chain of records that inserts append to, and that every search reads.
 */
#ifndef PMACCEL_SSTREE_BUFFER_H
#define PMACCEL_SSTREE_BUFFER_H

#include "index/sstree/manifest.h"

extern PoolStatus ss_insert(PoolIndex *index, const IndexEntry *entry);

/* Is it long enough to be worth packing? */
extern bool ss_buffer_is_long(ChainCursor buffer);

/* Closes the last page, if any, and gives a cursor over records that will stay as they are. */
extern PoolStatus ss_buffer_freeze(Pool *pool, ChainCursor *frozen);

/* Opens the last page again, after a packing has failed.  Else each row would take a new page. */
extern void ss_buffer_thaw(Pool *pool);

#endif
