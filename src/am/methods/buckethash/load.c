/*
 * The bulk build of a buckethash index, for CREATE INDEX and for a rebuild.  am/repair/draft.c
 * calls it through Method.build_begin, build_add and build_finish.  It sorts the entries, and fills
 * buckets in the order of their keys.
 */
#include "postgres.h"

#include "am/methods/buckethash/callbacks.h"
#include "am/methods/load_progress.h"
#include "am/sort/sorter.h"
#include "index/buckethash/buckethash.h"

typedef struct BhLoad
{
	PoolIndex *target;
	Sorter *sorter;
	int fill_percent;
	LoadProgress progress;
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
	load->progress.is_shown = info != NULL;
	load->sorter = sorter_begin(index, NULL);
	return load;
}

void
buckethash_load_add(void *state, const IndexEntry *entry, bool alive)
{
	BhLoad *load = state;

	sorter_add(load->sorter, entry, alive);
	load->progress.added++;
}

static void
write_entry(void *state, const IndexEntry *entry, bool alive)
{
	BhLoad *load = state;

	if (load->status == POOL_OK)
		load->status = buckethash_build_add(&load->builder, bh_place_of(entry));
	load_progress_step(&load->progress, load->target->pool);
}

PoolStatus
buckethash_load_finish(void *state)
{
	BhLoad *load = state;

	load_progress_show(&load->progress);
	POOL_TRY(buckethash_build_begin(&load->builder, load->target, load->fill_percent));
	sorter_drain(load->sorter, write_entry, load);
	POOL_TRY(load->status);
	return buckethash_build_finish(&load->builder);
}
