/*
 * The format of a pool file's first page.  pool.c writes and checks it, the allocator keeps
 * PoolSpace in it, and seal.c the checksums.  The host has two areas of its own, in which it notes
 * how the pool relates to its index.
 */
#ifndef PMACCEL_HEADER_H
#define PMACCEL_HEADER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pmem/flush.h"

#define POOL_MAGIC UINT64_C(0x4c45434341504d70)
#define POOL_FORMAT_VERSION 2
#define POOL_HEADER_SIZE 4096

/* Follows each struct that pools hold.  To change one is to need a new POOL_FORMAT_VERSION. */
#define STORED_SIZE(type, size)                                                                    \
	_Static_assert(sizeof(type) == (size), "the pool format fixes the size of " #type)

/* Blocks are multiples of this, and 31 bits number them: a pool holds up to 2 TB. */
#define POOL_UNIT 1024
#define POOL_MAX_SIZE ((uint64_t) POOL_UNIT << 31)

/* Eight exact sizes, then four to each doubling, up to 1 GB. */
#define POOL_SIZE_CLASSES 76
#define POOL_ROOTS 4
#define POOL_EXTENTS 512
#define POOL_HOST_WORDS 16

typedef uint64_t PoolOffset;

typedef enum PoolMedium
{
	POOL_MEDIUM_FILE, /* the page cache: outlives a process, not the machine */
	POOL_MEDIUM_PMEM  /* mapped with MAP_SYNC: a flushed line outlives the machine */
} PoolMedium;

/* Tells a file from a copy of it. */
typedef struct FileIdentity
{
	uint64_t inode;
	uint64_t birth; /* nanoseconds, or zero where the file system keeps none */
} FileIdentity;

/* Freed blocks of one size, oldest first, by unit number. */
typedef struct FreeQueue
{
	uint32_t head;
	uint32_t tail;
	uint32_t length;
} FreeQueue;

/* Never flushed: a sealed pool was synced whole, and recovery remakes this from what is linked. */
typedef struct PoolSpace
{
	_Atomic uint64_t size; /* allocated in the file system */
	uint64_t used;         /* the frontier: no block lies at or past it */
	FreeQueue queues[POOL_SIZE_CLASSES];
} PoolSpace;

STORED_SIZE(PoolSpace, 928);

/* Means something only in the server run that zeroed it.  No checksum covers it. */
typedef struct PoolLive
{
	_Atomic uint64_t run;
	uint64_t identity; /* random: tells this pool from every other, for those who keep copies */
	_Atomic uint32_t wants_tidy;       /* more than an insert could afford */
	_Atomic uint64_t tidy_awaits_room; /* which cannot go on until pool_room() is this much */
	uint64_t host[POOL_HOST_WORDS];

	/* How many extents have yet to be compared with their checksums, and a bit for each other. */
	_Atomic uint32_t unchecked;
	_Atomic uint64_t checked[POOL_EXTENTS / 64];

	_Atomic uint32_t large_folio_seen; /* when, in seconds since 1970; see folios.h */

	/* For the structure. */
	_Alignas(CACHE_LINE) _Atomic uint64_t words[8];
} PoolLive;

typedef struct PoolHeader
{
	uint64_t magic;
	uint32_t version;
	uint32_t kind;              /* which structure lives here */
	_Atomic uint64_t seal;      /* see seal.h; covers all from roots up to live */
	_Atomic uint64_t condemned; /* not zero once damage has been found further in */

	_Alignas(CACHE_LINE) _Atomic uint64_t roots[POOL_ROOTS];
	_Alignas(CACHE_LINE) PoolSpace space;

	uint64_t claims[POOL_HOST_WORDS]; /* what the host knows of the pool's contents */
	uint64_t sealed_size;             /* PoolSpace.used when the pool was last sealed */
	uint32_t sums[POOL_EXTENTS];

	PoolLive live;
} PoolHeader;

STORED_SIZE(PoolHeader, 3584);
_Static_assert(offsetof(PoolHeader, roots) == 64 && offsetof(PoolHeader, space) == 128 &&
				   offsetof(PoolHeader, live) == 3264,
			   "the pool format fixes the header's parts");
_Static_assert(sizeof(PoolHeader) <= POOL_HEADER_SIZE, "the header fits its page");

/* Why these bytes are no header of a usable pool, or NULL. */
extern const char *header_fault(const PoolHeader *header);

/* A 48-bit value and its check in one word, so that one store commits both. */
extern uint64_t checked_word(uint64_t value);

static inline uint64_t
checked_word_value(uint64_t word)
{
	return word & ((UINT64_C(1) << 48) - 1);
}

static inline bool
file_equal(FileIdentity a, FileIdentity b)
{
	return a.inode == b.inode && a.birth == b.birth;
}

#endif
