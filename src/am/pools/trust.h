/*
 * Decides whether a pool matches its index's log, and opens and closes pools.
 *
 * On a primary, writers add entries straight to one pool, which the *token* in the metapage names.
 * A process that finds no such pool voids the token before it appends to the log, so that no other
 * goes on believing in one.  Tokens and modes change only under the metapage's exclusive lock.
 */
#ifndef PMACCEL_TRUST_H
#define PMACCEL_TRUST_H

#include "am/pools/handle.h"

typedef enum Verdict
{
	VERDICT_READY,
	VERDICT_JOIN,    /* open on a primary, but yet to reach MODE_DIRECT */
	VERDICT_RECOVER, /* may differ from the log in any way */
	VERDICT_REBUILD,
	VERDICT_STANDBY, /* the log is not replicated, or the primary has yet to make one */
	VERDICT_REINDEX, /* the metapage is damaged */
	VERDICT_UNKNOWN  /* this process lacks the memory or the file descriptor to look */
} Verdict;

static inline bool
verdict_is_open(Verdict verdict)
{
	return verdict <= VERDICT_JOIN;
}

/*
 * Maps and judges the pool, and opens a sealed one.  It waits for no repair and takes no
 * maintenance lock.  Unless the pool is open, handle->pool.fault says why.
 */
extern Verdict trust_examine(IndexHandle *handle, Relation index);

/* The same, but raises an error in place of VERDICT_UNKNOWN. */
extern Verdict trust_require(IndexHandle *handle, Relation index);

/* As trust_require(), but notices if the mapped file has since been removed or replaced. */
extern Verdict trust_require_afresh(IndexHandle *handle, Relation index);

/* Puts the pool out of use until it has been recovered.  Others may still be in an epoch on it. */
extern void trust_close(IndexHandle *handle, Relation index);

/* The rest need the maintenance lock, or an index that nobody else uses yet. */

/* Closes and removes the pool, once nobody is using it. */
extern void trust_revoke(IndexHandle *handle, Relation index);

/*
 * Opens, in MODE_FOLLOWING, a pool that holds exactly the entries of one state of the log.  Unless
 * it is a draft, the caller holds the metapage's lock.
 */
extern void trust_open(Pool *pool, const LogState *log, OpenedBy opened_by, TimestampTz began);

/* Moves an open pool on to a later mode, and makes every backend examine it again. */
extern void trust_advance(IndexHandle *handle, Relation index, PoolMode mode);

/* Gives a pool and the locked metapage a new token.  Returns where its WAL record ends. */
extern XLogRecPtr trust_issue_token(Pool *pool, Relation index, Buffer metapage);

#endif
