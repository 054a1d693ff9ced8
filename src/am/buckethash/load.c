/*
 * The bulk build of a buckethash index: sort, and fill buckets.
 */
#include "postgres.h"

#include "commands/progress.h"
#include "pgstat.h"

#include "am/buckethash/callbacks.h"
#include "am/sorter.h"
#include "index/buckethash/buckethash.h"

#define ENTRIES_BETWEEN_REPORTS 4096

typedef struct BhLoad
{
	PoolIndex *target;
	Sorter *sorter;
	int fill_percent;
	bool reports_progress;
	int64 added;
	int64 written;
	PoolStatus status;
	BhBuilder builder;
} BhLoad;

void *
buckethash_load_begin(PoolIndex *target, Relation index, const IndexInfo *info)
{
	const BhOptions *options = (const BhOptions *) index->rd_options;
	BhLoad *load = palloc0(sizeof(BhLoad));

	load->target = target;
	load->fill_percent = options != NULL ? options->fillfactor : BH_DEFAULT_FILL_PERCENT;
	load->reports_progress = info != NULL;
	load->sorter = sorter_begin(index, NULL);
	return load;
}

void
buckethash_load_add(void *state, const IndexEntry *entry, bool alive)
{
	BhLoad *load = state;

	sorter_add(load->sorter, entry, alive);
	load->added++;
}

static void
report_progress(const BhLoad *load, int parameter, int64 value)
{
	if (load->reports_progress)
		pgstat_progress_update_param(parameter, value);
}

static void
write_entry(void *state, const IndexEntry *entry, bool alive)
{
	BhLoad *load = state;

	if (load->status == POOL_OK)
		load->status = buckethash_build_add(&load->builder, bh_place_of(entry));
	if (++load->written % ENTRIES_BETWEEN_REPORTS == 0)
	{
		pool_pause(load->target->pool);
		report_progress(load, PROGRESS_CREATEIDX_TUPLES_DONE, load->written);
	}
}

PoolStatus
buckethash_load_finish(void *state)
{
	BhLoad *load = state;

	report_progress(load, PROGRESS_CREATEIDX_TUPLES_TOTAL, load->added);
	POOL_TRY(buckethash_build_begin(&load->builder, load->target, load->fill_percent));
	sorter_drain(load->sorter, write_entry, load);
	POOL_TRY(load->status);
	return buckethash_build_finish(&load->builder);
}
