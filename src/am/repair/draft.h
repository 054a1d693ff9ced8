/*
 * Makes a pool: from a table for CREATE INDEX, and from the log for a rebuild.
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

/* Also writes the base of the log, to which no other transaction may be appending yet. */
extern IndexBuildResult build_pool(IndexHandle *handle, Relation heap, Relation index,
								   IndexInfo *info);

/* Replaces the pool by one in MODE_FOLLOWING, beside writers.  Needs the maintenance lock. */
extern void load_pool(IndexHandle *handle, Relation index);

#endif
