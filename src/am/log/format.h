/*
 * How the entry log lies in an index's own relation.  README.md explains the design.  The log is
 * the only copy of an index that users keep, so no later release may stop reading this format.
 */
#ifndef PMACCEL_LOG_FORMAT_H
#define PMACCEL_LOG_FORMAT_H

#include "port/pg_crc32c.h"
#include "storage/block.h"
#include "storage/bufpage.h"

#include "pmem/header.h"

#define LOG_METAPAGE 0
#define LOG_MAGIC UINT64CONST(0x32676f6c616d70)

/* Release 1.0 kept no log.  Its relations have just a metapage, which begins with this. */
#define FORMAT_1_MAGIC UINT64CONST(0x706d6178)

/*
 * A place between two chunks of a chain.  The CRC runs over all bytes of the chain before it, from
 * a random seed.  So a cursor from another timeline, or into a page that has been recycled, fails
 * at its first read.
 */
typedef struct LogCursor
{
	uint64 bytes;
	uint64 entries;
	BlockNumber block;
	pg_crc32c crc;
} LogCursor;

/* A list of pages that holds a stream of chunks.  "last" lies past the end if an append failed. */
typedef struct LogChain
{
	BlockNumber last;
	uint32 pages; /* zero if the chain has not begun */
	LogCursor start;
	LogCursor end;
} LogChain;

/* Names the pool that writers keep up.  See am/pools/trust.h. */
typedef struct PoolToken
{
	uint64 run; /* of the server that issued it; zero in the void token */
	uint64 random;
} PoolToken;

/* The metapage.  The search path of the index's creator follows it. */
typedef struct LogState
{
	uint64 magic;
	uint64 identity; /* random: tells this log from that of any other build */
	PoolToken token;

	uint32 blocks; /* that have been used; the file may have one more */
	uint32 free_pages;
	BlockNumber first_free; /* pages are reused in the order in which they were freed */
	BlockNumber last_free;

	LogChain draft; /* a base that is being written */
	LogChain base;
	LogChain tail;

	uint32 body_size;    /* of the latest entry that had a body */
	bool has_base;       /* if not, the log lacks the rows that were there before it began */
	bool has_unreleased; /* deletes that no CHUNK_RELEASE follows */
	uint16 unused;
	uint64 deleted;  /* entries of the base and the tail */
	uint64 releases; /* ever made */
	uint64 compactions;
} LogState;

STORED_SIZE(LogState, 248);

/* Follows the page header on every other page.  pd_lower is the end of the chain's bytes. */
typedef struct LogPageHead
{
	BlockNumber next;
	BlockNumber previous;
	pg_crc32c crc; /* that of a cursor at the page's end, once the page is full */
	uint32 unused;
} LogPageHead;

#define LOG_CONTENTS MAXALIGN(SizeOfPageHeaderData)
#define LOG_PAGE_DATA (LOG_CONTENTS + sizeof(LogPageHead))
#define LOG_PAGE_CAPACITY (BLCKSZ - LOG_PAGE_DATA)

static inline const LogPageHead *
log_page_head(Page page)
{
	return (const LogPageHead *) (page + LOG_CONTENTS);
}

static inline bool
cursors_are_equal(const LogCursor *a, const LogCursor *b)
{
	return a->bytes == b->bytes && a->block == b->block && a->crc == b->crc;
}

static inline bool
tokens_are_equal(PoolToken a, PoolToken b)
{
	return a.run == b.run && a.random == b.random;
}

static inline uint64
chain_entries(const LogChain *chain)
{
	return chain->end.entries - chain->start.entries;
}

static inline uint64
log_live_entries(const LogState *log)
{
	return chain_entries(&log->base) + chain_entries(&log->tail) - log->deleted;
}

#endif
