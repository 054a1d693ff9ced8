/*
 * Makes a pool from a table, for CREATE INDEX and for a rebuild.
 */
#ifndef PMACCEL_DRAFT_H
#define PMACCEL_DRAFT_H

#include "commands/progress.h"

#include "am/pools/handle.h"

/* The phases that pg_stat_progress_create_index shows after the server's own "initializing". */
enum
{
	PHASE_SCAN = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
	PHASE_WRITE
};

/* For a new index, or new storage of one, that no other transaction writes to yet. */
extern IndexBuildResult build_pool(IndexHandle *handle, Relation heap, Relation index,
								   IndexInfo *info);

/* Replaces the pool beside running transactions.  Needs the maintenance lock. */
extern void rebuild_pool(IndexHandle *handle, Relation heap, Relation index);

#endif
