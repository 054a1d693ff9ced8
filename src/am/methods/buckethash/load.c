/*
 * The bulk build of a buckethash index, for CREATE INDEX and for a rebuild.  am/repair/draft.c
 * calls it through Method.build_begin, build_add and build_finish.  It fills buckets in the order
 * of their keys, in which the entries come.
 */
#include "postgres.h"

#include "am/methods/buckethash/callbacks.h"
#include "am/pools/handle.h"
#include "index/buckethash/buckethash.h"

void *
buckethash_load_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	const BhOptions *options = (const BhOptions *) index->rd_options;
	BhBuilder *builder = palloc0(sizeof(BhBuilder));
	PoolStatus status = buckethash_build_begin(
		builder, target, options != NULL ? options->fillfactor : BH_DEFAULT_FILL_PERCENT);

	if (status != POOL_OK)
		handle_raise(handle_get(index), index, status);
	return builder;
}

PoolStatus
buckethash_load_add(void *builder, const IndexEntry *entry, bool alive)
{
	return buckethash_build_add(builder, bh_place_of(entry));
}

PoolStatus
buckethash_load_finish(void *builder)
{
	return buckethash_build_finish(builder);
}
