/*
 * Decides whether a pool may be believed, and keeps the evidence: its token and its state.
 */
#ifndef PMACCEL_TRUST_H
#define PMACCEL_TRUST_H

#include "am/pools/handle.h"

typedef enum Verdict
{
	VERDICT_READY,
	VERDICT_RECOVER,
	VERDICT_REBUILD,
	VERDICT_STANDBY, /* no index can be kept up while WAL is replayed */
	VERDICT_UNKNOWN  /* this process lacks the memory or the file descriptor to look */
} Verdict;

/* Stored in PoolLive.opened_by. */
typedef enum OpenedBy
{
	OPENED_BY_BUILD,
	OPENED_BY_CLEAN_START,
	OPENED_BY_RECOVERY,
	OPENED_BY_REBUILD
} OpenedBy;

/*
 * Maps and judges the pool, and opens a clean one.  It waits for no rebuild and takes no
 * maintenance lock.  Unless the pool is ready, handle->pool.fault says why.
 */
extern Verdict trust_examine(IndexHandle *handle, Relation index);

/* The same, but raises an error in place of VERDICT_UNKNOWN. */
extern Verdict trust_require(IndexHandle *handle, Relation index);

/* As trust_require(), but notices if the mapped file has since been removed or replaced. */
extern Verdict trust_require_afresh(IndexHandle *handle, Relation index);

/* The rest need the maintenance lock. */

/* Voids the token and removes the pool, once nobody is using it. */
extern void trust_revoke(IndexHandle *handle, Relation index);

/*
 * Opens a pool that was just built or recovered to readers and writers.  A build logs its token
 * afterwards, and recovery already has.
 */
extern void trust_open_live(Pool *pool, OpenedBy opened_by, TimestampTz began);

/* Logs and flushes a new token, and then writes it and the state to the control data. */
extern void trust_set_state(IndexHandle *handle, Relation index, PoolState state);

/* Would the pool with this header gain by being made clean now? */
extern bool trust_wants_cleaning(const PoolHeader *header);

/* Is it open, and in need of cleaning or tidying? */
extern bool trust_wants_worker(const PoolHeader *header);

#endif
