/*
 * The format of a pool file's first page.  pool.c writes and checks it, the allocator keeps
 * PoolSpace in it, and src/am/pools/trust.c reads it to decide whether the pool still matches its
 * table.
 */
#ifndef PMACCEL_HEADER_H
#define PMACCEL_HEADER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "pmem/flush.h"

#define POOL_MAGIC UINT64_C(0x4c45434341504d70)
#define POOL_FORMAT_VERSION 1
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

typedef uint64_t PoolOffset;

typedef enum PoolMedium
{
	POOL_MEDIUM_FILE, /* the page cache: outlives a process, not the machine */
	POOL_MEDIUM_PMEM  /* mapped with MAP_SYNC: a flushed line outlives the machine */
} PoolMedium;

typedef enum PoolState
{
	POOL_DIRTY = 1, /* open to writers */
	POOL_CLEAN,     /* synced, and unchanged since */
	POOL_SEALED     /* synced at shutdown, when no new token could be logged */
} PoolState;

typedef struct PoolToken
{
	uint64_t words[2];
} PoolToken;

/* Tells a file from a copy of it. */
typedef struct FileIdentity
{
	uint64_t inode;
	uint64_t birth; /* nanoseconds, or zero where the file system keeps none */
} FileIdentity;

/* What a pool claims about itself.  The host decides whether to believe it. */
typedef struct PoolControl
{
	uint32_t state;
	uint32_t medium;
	PoolToken token;
	uint64_t run;
	uint64_t system;
	uint64_t timeline;
	uint64_t boot;
	uint64_t unsafe_shutdowns;
	FileIdentity file;
} PoolControl;

STORED_SIZE(PoolControl, 80);

/* Freed blocks of one size, oldest first, by unit number. */
typedef struct FreeQueue
{
	uint32_t head;
	uint32_t tail;
	uint32_t length;
} FreeQueue;

/* Never flushed: a clean pool was synced whole, and recovery remakes this from what is linked. */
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
	/* For the host. */
	_Atomic uint64_t run;
	uint64_t identity; /* random: tells this pool from every other, for those who keep copies */
	_Atomic uint32_t writable;
	_Atomic uint32_t last_write;
	_Atomic uint64_t first_unseen_transaction;
	uint32_t opened_by;
	float open_ms;
	_Atomic uint32_t wants_tidy;       /* more than an insert could afford */
	_Atomic uint64_t tidy_awaits_room; /* which cannot go on until pool_room() is this much */

	/* For the ghost ring. */
	_Alignas(CACHE_LINE) uint32_t ring_next;
	uint64_t ring_newest[2];

	/* For the structure. */
	_Alignas(CACHE_LINE) _Atomic uint64_t words[8];
} PoolLive;

typedef struct PoolHeader
{
	uint64_t magic;
	uint32_t version;
	uint32_t kind; /* which structure lives here */
	PoolControl control;
	uint64_t control_checksum; /* of all above */
	uint64_t rest_checksum;    /* from roots up to live; holds unless the pool is dirty */

	_Atomic uint64_t condemned; /* not zero once damage has been found further in */

	_Alignas(CACHE_LINE) _Atomic uint64_t roots[POOL_ROOTS];
	_Atomic uint64_t ring;
	uint64_t watermark; /* an LSN up to which WAL is known to be flushed */

	_Alignas(CACHE_LINE) PoolSpace space;

	PoolLive live;
} PoolHeader;

STORED_SIZE(PoolHeader, 1344);
_Static_assert(offsetof(PoolHeader, roots) == 128 && offsetof(PoolHeader, space) == 192 &&
				   offsetof(PoolHeader, live) == 1152,
			   "the pool format fixes the header's parts");
_Static_assert(sizeof(PoolHeader) <= POOL_HEADER_SIZE, "the header fits its page");

/* Why these bytes are no sound header, or NULL. */
extern const char *header_fault(const PoolHeader *header);

/* Replaces the control data.  Nobody may be writing to the pool unless the new state is dirty. */
extern void header_set_control(PoolHeader *header, const PoolControl *control);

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

static inline bool
token_equal(PoolToken a, PoolToken b)
{
	return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

#endif
