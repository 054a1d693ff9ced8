/*
 * The bulk build from sorted entries.
 */
#include "index/buckethash/tables.h"

PoolStatus
buckethash_build_begin(BhBuilder *builder, PoolIndex *index, int fill_percent)
{
	if (fill_percent < BH_MIN_FILL_PERCENT || fill_percent > 100)
		return pool_fail(index->pool, POOL_REJECTED, "buckets cannot be %d%% full", fill_percent);
	builder->pool = index->pool;
	builder->most = BH_BUCKET_SLOTS * (uint32_t) fill_percent / 100;
	builder->count = 0;
	POOL_TRY(pool_allocate(builder->pool, sizeof(BhBucket), &builder->first));
	builder->current = builder->first;
	return POOL_OK;
}

/* The freedom to end a bucket early, at a round place, is what keeps the lookup tables small. */
static PoolStatus
write_bucket(BhBuilder *builder)
{
	BhPlace *pending = builder->pending;
	uint32_t count = builder->most - builder->most / 3;
	BhPlace end = bh_roundest(pending[count - 1], pending[builder->most]);
	PoolOffset next;

	while (pending[count] < end)
		count++;
	POOL_TRY(pool_allocate(builder->pool, sizeof(BhBucket), &next));
	POOL_TRY(bh_bucket_write(builder->pool, builder->current, pending, count, end,
							 bh_link(next, false)));
	builder->current = next;
	builder->count -= count;
	memmove(pending, pending + count, builder->count * sizeof(BhPlace));
	return POOL_OK;
}

PoolStatus
buckethash_build_add(BhBuilder *builder, BhPlace entry)
{
	if (builder->count > 0 && entry <= builder->pending[builder->count - 1])
		return pool_fail(builder->pool, POOL_REJECTED, "a build's entries are out of order");
	builder->pending[builder->count++] = entry;
	return builder->count > builder->most ? write_bucket(builder) : POOL_OK;
}

PoolStatus
buckethash_build_finish(BhBuilder *builder)
{
	Pool *pool = builder->pool;

	POOL_TRY(bh_bucket_write(pool, builder->current, builder->pending, builder->count, BH_END, 0));
	pool_fence(pool);

	/* The committing store: before it the pool holds no structure. */
	pool_commit_root(pool, BH_FIRST_BUCKET, bh_link(builder->first, false));
	return bh_tables_remake(pool);
}
