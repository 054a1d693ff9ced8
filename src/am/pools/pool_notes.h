/*
 * What the adapter keeps in the two areas that a pool's header has for its host.
 */
#ifndef PMACCEL_POOL_NOTES_H
#define PMACCEL_POOL_NOTES_H

#include "am/log/format.h"
#include "pmem/pool.h"

/* How a pool is kept up.  A pool only ever moves down this list, until it is closed. */
typedef enum PoolMode
{
	MODE_UNKNOWN, /* only in a handle that has yet to examine the pool */
	MODE_CLOSED,  /* missing, or not known to match the log; writers only append to the log */

	/* It holds exactly the log up to PoolClaims.applied.  Whoever needs more applies more. */
	MODE_FOLLOWING,

	/* On a primary: writers add their own entries, but some earlier ones are yet to be applied. */
	MODE_JOINING,

	/*
	 * On a primary: writers and VACUUM keep it up.  It has every entry of the log, and may have
	 * *strays*: entries of aborted rows, which were never logged.
	 */
	MODE_DIRECT
} PoolMode;

typedef enum OpenedBy
{
	OPENED_BY_BUILD,
	OPENED_BY_CLEAN_START,
	OPENED_BY_RECOVERY,
	OPENED_BY_REBUILD
} OpenedBy;

/* What a pool holds.  A seal covers this, so it outlasts a run of the server. */
typedef struct PoolClaims
{
	uint64 log_identity;
	PoolToken token; /* void for as long as the pool has only followed */
	uint64 shutdown; /* that at which the pool was sealed, or zero; see run.h */

	/* The next four change under LOCK_FOLLOW.  In MODE_DIRECT, only sealing sets "applied". */
	LogCursor applied;
	uint32 applied_beyond; /* entries of the chunk at that cursor */

	/* The deletes in this part of the log have been passed over, and await a sweep. */
	bool deletes_have_ended;
	LogCursor deletes;
	uint64 deletes_end;
} PoolClaims;

/* Means something only while PoolLive.run is this run.  Times are seconds since 1970. */
typedef struct PoolUse
{
	_Atomic uint32 mode;
	uint32 opened_by;
	float open_ms;
	FileIdentity file;     /* tells the open pool from a copy of it */
	_Atomic bool is_stuck; /* the last attempt to follow the log failed, as on a full disk */
	_Atomic uint32 last_write;
	uint32 next_seal; /* not before this */
	uint32 last_scrub;
	uint32 scrub_ms;   /* what that one took */
	uint64 scrub_from; /* the next looks up entries from this one of the log's */
} PoolUse;

StaticAssertDecl(sizeof(PoolClaims) <= POOL_HOST_WORDS * sizeof(uint64) &&
					 sizeof(PoolUse) <= POOL_HOST_WORDS * sizeof(uint64),
				 "the notes fit the header");

static inline PoolClaims *
claims_in(const PoolHeader *header)
{
	return (PoolClaims *) header->claims;
}

static inline PoolUse *
use_in(const PoolHeader *header)
{
	return (PoolUse *) header->live.host;
}

#define pool_claims(pool) claims_in(pool_header(pool))
#define pool_use(pool) use_in(pool_header(pool))

static inline bool
has_pending_deletes(const PoolClaims *claims)
{
	return claims->deletes.bytes < claims->deletes_end;
}

#endif
