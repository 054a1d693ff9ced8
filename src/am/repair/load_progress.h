/*
 * Counts the entries that a bulk build sorts and writes, for pg_stat_progress_create_index.
 */
#ifndef PMACCEL_LOAD_PROGRESS_H
#define PMACCEL_LOAD_PROGRESS_H

#include "commands/progress.h"
#include "pgstat.h"

#include "am/pools/method.h"

#define ENTRIES_BETWEEN_PAUSES 4096

typedef struct LoadProgress
{
	bool is_shown; /* a rebuild may run inside any command, whose progress it must not disturb */
	int64 added;
	int64 written;
} LoadProgress;

static inline void
load_progress_show(const LoadProgress *progress)
{
	const int parameters[] = {PROGRESS_CREATEIDX_TUPLES_DONE, PROGRESS_CREATEIDX_TUPLES_TOTAL};
	const int64 values[] = {progress->written, progress->added};

	if (progress->is_shown)
		pgstat_progress_update_multi_param(lengthof(parameters), parameters, values);
}

/*
 * Call after writing each entry.  Now and then it calls pool_pause(), which lets the build be
 * cancelled.
 */
static inline void
load_progress_step(LoadProgress *progress, Pool *pool)
{
	if (likely(++progress->written % ENTRIES_BETWEEN_PAUSES != 0))
		return;
	pool_pause(pool);
	load_progress_show(progress);
}

#endif
