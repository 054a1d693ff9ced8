/*
 * When to pack the buffer, which packs to merge with it, and when to rewrite a pack that has lost
 * records.  Merging follows the logarithmic method of Bentley and Saxe (1980).
 */
#include "index/sstree/tidy.h"

#include "index/sstree/buffer.h"
#include "index/sstree/builder.h"

/* A pack is rewritten once it has lost one record in this many. */
#define REWRITE_RATIO 5

/*
 * Takes the largest pack of a kind that is no larger than all before it together, and all those.
 * A record's pack thus doubles whenever it is copied, until it reaches the memory limit.
 */
static void
choose_packs_of_kind(PoolIndex *index, const ManifestView *manifest, PackKind kind, uint64_t bytes,
					 uint64_t limit, PackList *chosen)
{
	uint32_t worthwhile = chosen->count;

	for (uint32_t i = manifest->pack_count; i-- > 0;)
	{
		const Pack *pack = &manifest->stored->packs[i];

		/* A tree of another length would become a loose pack. */
		if (pack->kind != kind ||
			(kind == PACK_TREE && pack->dimensions != manifest->stored->dimensions))
			continue;
		if (bytes + pack->bytes > limit)
			break;
		ss_packs_add(index->pool, chosen, pack);
		if (pack->bytes <= bytes)
			worthwhile = chosen->count;
		bytes += pack->bytes;
	}
	chosen->count = worthwhile;
}

/* Chooses the packs to merge with so many bytes of the buffer. */
static void
choose_packs(PoolIndex *index, const ManifestView *manifest, uint64_t bytes, uint64_t budget,
			 PackList *chosen)
{
	uint64_t limit = shape_of(index)->memory_limit();

	for (int kind = 0; kind < PACK_KINDS; kind++)
		choose_packs_of_kind(index, manifest, kind, bytes, budget < limit ? budget : limit, chosen);
}

/* Shortens the cursor to the first pages that hold "budget" bytes, and says how many they hold. */
static PoolStatus
take_pages(ChainCursor *frozen, uint64_t budget, uint64_t *bytes)
{
	ChainCursor cursor = *frozen;

	*bytes = 0;
	while (*bytes < budget && ss_chain_next_page(&cursor))
	{
		*bytes += cursor.end - cursor.position;
		frozen->last = cursor.page;
	}
	return cursor.status;
}

static PoolStatus
pack_buffer(PoolIndex *index, uint64_t budget)
{
	ManifestView manifest;
	PackList merged = {0};
	ChainCursor frozen;
	PoolStatus status;
	uint64_t bytes;

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	POOL_TRY(ss_buffer_freeze(index->pool, &frozen));
	POOL_TRY(take_pages(&frozen, budget, &bytes));
	choose_packs(index, &manifest, bytes, budget, &merged);
	status = ss_repack(index, &merged, frozen);
	ss_packs_release(index->pool, &merged);
	return status;
}

/*
 * Makes the merges that packing within a budget has passed over.  It stops when one leaves no fewer
 * packs, as happens if a tree of that size does not fit in memory.
 */
static PoolStatus
merge_packs(PoolIndex *index)
{
	for (uint32_t before = UINT32_MAX;; pool_pause(index->pool))
	{
		ManifestView manifest;
		PackList merged = {0};
		PoolStatus status = POOL_OK;

		POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
		if (manifest.pack_count >= before)
			return POOL_OK;
		before = manifest.pack_count;
		choose_packs(index, &manifest, 0, UINT64_MAX, &merged);
		if (merged.count > 0)
			status = ss_repack(index, &merged, chain_cursor(index->pool, 0));
		ss_packs_release(index->pool, &merged);
		POOL_TRY(status);
	}
}

/* Is there a merge to make that no packing within the budget will? */
static bool
has_large_merge(PoolIndex *index, const ManifestView *manifest, uint64_t budget)
{
	PackList merged = {0};
	uint64_t bytes = 0;

	choose_packs(index, manifest, 0, UINT64_MAX, &merged);
	for (uint32_t i = 0; i < merged.count; i++)
		bytes += merged.packs[i].bytes;
	ss_packs_release(index->pool, &merged);
	return bytes > budget;
}

/* The pause lets the pages be used again at once. */
static PoolStatus
reclaim_scrap(Pool *pool)
{
	POOL_TRY(ss_scrap_free(pool));
	pool_pause(pool);
	return POOL_OK;
}

PoolStatus
ss_tidy(PoolIndex *index)
{
	uint64_t budget = index->tidy_budget == TIDY_UNLIMITED ? UINT64_MAX : index->tidy_budget;
	ManifestView manifest;

	POOL_TRY(reclaim_scrap(index->pool));
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	if (ss_buffer_is_long(buffer_cursor(index->pool, &manifest)))
		POOL_TRY(pack_buffer(index, budget));
	if (index->tidy_budget == TIDY_UNLIMITED)
		POOL_TRY(merge_packs(index));

	/* Other processes may have inserted meanwhile. */
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	index->tidy_is_unfinished = ss_buffer_is_long(buffer_cursor(index->pool, &manifest)) ||
								has_large_merge(index, &manifest, budget);
	return POOL_OK;
}

/* Counts the records that are removed afterwards, by this sweep or an earlier one. */
static PoolStatus
sweep_chain(ChainCursor cursor, IndexSweep *sweep, uint64_t *removed)
{
	PoolOffset first = cursor.next;
	Record record;

	*removed = 0;
	for (uint64_t i = 1; chain_next_record(&cursor, &record); i++)
	{
		if (!record.removed && sweep_takes(sweep, &record.entry))
		{
			/* A crash before this store leaves the entry in, and one after it leaves it out. */
			atomic_fetch_or(&record.stored->word, RECORD_REMOVED);
			pool_persist(cursor.pool, &record.stored->word, sizeof(uint64_t));
			((ChainPage *) (cursor.pool->base + first))->removals++;
			record.removed = true;
			sweep->removed++;
		}
		*removed += record.removed;
		sweep->kept += !record.removed;
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			pool_pause(cursor.pool);
	}
	return cursor.status;
}

/* Giving space back takes space for a while.  Where there is none, a later sweep will do it. */
static PoolStatus
unless_out_of_space(PoolStatus status)
{
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

static PoolStatus
sweep_pack(PoolIndex *index, Pack *pack, IndexSweep *sweep)
{
	PackList alone = {.packs = pack, .count = 1};
	uint64_t removed;

	POOL_TRY(sweep_chain(chain_cursor(index->pool, pack->records), sweep, &removed));
	if (removed * REWRITE_RATIO < pack->count)
		return POOL_OK;
	POOL_TRY(unless_out_of_space(ss_repack(index, &alone, chain_cursor(index->pool, 0))));
	pool_pause(index->pool);
	return POOL_OK;
}

/* The smallest first, so that what each gives back helps to rewrite the next. */
static PoolStatus
sweep_packs(PoolIndex *index, IndexSweep *sweep)
{
	PoolStatus status = POOL_OK;
	ManifestView manifest;
	PackList list = {0};

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	for (uint32_t i = manifest.pack_count; i-- > 0;)
		ss_packs_add(index->pool, &list, &manifest.stored->packs[i]);
	for (uint32_t i = 0; i < list.count && status == POOL_OK; i++)
		status = sweep_pack(index, &list.packs[i], sweep);
	ss_packs_release(index->pool, &list);
	return status;
}

PoolStatus
ss_sweep(PoolIndex *index, IndexSweep *sweep)
{
	ManifestView manifest;
	uint64_t removed;

	CORE_ASSERT(pool_is_entered(index->pool));
	POOL_TRY(reclaim_scrap(index->pool));
	POOL_TRY(sweep_packs(index, sweep));
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	POOL_TRY(sweep_chain(buffer_cursor(index->pool, &manifest), sweep, &removed));

	/* Inserts could not have the buffer packed while we ran. */
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	if (removed == 0 && !ss_buffer_is_long(buffer_cursor(index->pool, &manifest)))
		return POOL_OK;
	return unless_out_of_space(pack_buffer(index, UINT64_MAX));
}
