/*
 * The one page of an index's own relation.  It is WAL-logged, and holds the token that the pool
 * must show.  Its buffer lock makes a change of both tokens look like one step, and likewise the
 * opening of the pool.
 */
#ifndef PMACCEL_METAPAGE_H
#define PMACCEL_METAPAGE_H

#include "storage/buf.h"
#include "utils/rel.h"

#include "common/compat.h"
#include "pmem/header.h"

/* Matches no pool. */
#define VOID_TOKEN ((PoolToken){{0, 0}})

/* A longer path is not recorded.  This is room for 30 schemas with the longest names. */
#define MAX_RECORDED_SEARCH_PATH 2048

extern PoolToken token_generate(void);

/* Gives an empty fork its page, with the void token and the search path of the index's creator. */
extern void metapage_create(Relation index, ForkNumber fork, const char *search_path);

/* A copy of that path.  It is empty if none was recorded. */
extern char *metapage_search_path(Relation index);

/* The same, from storage that a non-temporary index had earlier in this transaction. */
extern char *metapage_former_search_path(RelFileLocator storage, char persistence);

/* Locks the page exclusively.  InvalidBuffer if the index is yet to be built. */
extern Buffer metapage_lock(Relation index);

extern PoolToken metapage_token(Buffer buffer);

/* Returns where the WAL record ends, or zero if there is none.  Does not flush it. */
extern XLogRecPtr metapage_set_token(Relation index, Buffer buffer, PoolToken token);

/* Makes all WAL written so far durable, and returns a position that replay must now reach. */
extern XLogRecPtr wal_barrier(void);

#endif
