/*
 * When to pack the buffer, and which packs to merge with it.  Merging follows the logarithmic
 * method of Bentley and Saxe (1980).
 */
#include "index/sstree/tidy.h"

#include "index/sstree/buffer.h"
#include "index/sstree/builder.h"
#include "index/sstree/geometry.h"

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

PoolStatus
ss_pack_buffer(PoolIndex *index, uint64_t budget)
{
	ManifestView manifest;
	PackList merged = {0};
	ChainCursor frozen;
	PoolStatus status;
	uint64_t bytes;

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	POOL_TRY(ss_buffer_freeze(index->pool, &frozen));
	POOL_TRY(ss_chain_shorten(&frozen, budget, &bytes));
	choose_packs(index, &manifest, bytes, budget, &merged);
	status = ss_repack(index, BLOCK_ADDS, &merged, frozen);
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
			status = ss_repack(index, BLOCK_ADDS, &merged, chain_cursor(index->pool, 0));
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

/* No other loose pack holds a vector that would suit a tree of its own dimensions. */
bool
ss_pack_lacks_tree(const PoolIndex *index, const Pack *pack)
{
	const SstreeShape *shape = shape_of(index);
	ChainCursor cursor = chain_cursor(index->pool, pack->records);
	Record first;

	return pack->kind == PACK_LOOSE && chain_next_record(&cursor, &first) &&
		   first.entry.size == pack->dimensions * shape->coordinate_size &&
		   ss_vector_kind(shape, first.entry.body, first.entry.size) == PACK_TREE;
}

/* One of another length than the index's would become a loose pack again. */
static const Pack *
find_treeless(const PoolIndex *index, const ManifestView *manifest)
{
	for (uint32_t i = 0; i < manifest->pack_count; i++)
	{
		const Pack *pack = &manifest->stored->packs[i];

		if (pack->dimensions == manifest->stored->dimensions && ss_pack_lacks_tree(index, pack))
			return pack;
	}
	return NULL;
}

static PoolStatus
restore_a_tree(PoolIndex *index)
{
	ManifestView manifest;
	const Pack *found;
	Pack pack;

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	found = find_treeless(index, &manifest);
	if (found == NULL)
		return POOL_OK;
	pack = *found;
	return ss_repack(index, BLOCK_ADDS, &(PackList){.packs = &pack, .count = 1},
					 chain_cursor(index->pool, 0));
}

PoolStatus
ss_tidy(PoolIndex *index)
{
	uint64_t budget = index->tidy_budget == TIDY_UNLIMITED ? UINT64_MAX : index->tidy_budget;
	ManifestView manifest;

	POOL_TRY(ss_scrap_reclaim(index->pool));
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	if (ss_buffer_is_long(buffer_cursor(index->pool, &manifest)))
		POOL_TRY(ss_pack_buffer(index, budget));
	if (index->tidy_budget == TIDY_UNLIMITED)
	{
		POOL_TRY(restore_a_tree(index));
		POOL_TRY(merge_packs(index));
	}

	/* Other processes may have inserted meanwhile. */
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	index->tidy_is_unfinished = ss_buffer_is_long(buffer_cursor(index->pool, &manifest)) ||
								has_large_merge(index, &manifest, budget) ||
								find_treeless(index, &manifest) != NULL;
	return POOL_OK;
}
