/*
 * When to pack the buffer, and which packs to merge with it.  Merging follows the logarithmic
 * method of Bentley and Saxe (1980).
 */
#include "index/sstree/tidy.h"

#include "index/sstree/buffer.h"
#include "index/sstree/builder.h"

/*
 * A rewrite that runs out of space has by then taken all of it from the inserts, and the file stays
 * that long.  So we begin one only if there is room for its records this many times over.  With
 * their nodes they may take twice their size, and inserts go on meanwhile.
 */
#define ROOM_TO_BYTES_RATIO 3

/* Work that had no room is tried again once the room has grown by a share and by so many bytes. */
#define RETRY_SHARE 8
#define RETRY_BYTES (256U << 10)

/* A tree of halves is built from copies of them as floats, and from sketches of those. */
#define MEMORY_TO_HALVES_RATIO 4

static uint64_t
lesser_of(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t
room_worth_a_retry(uint64_t room)
{
	return room + room / RETRY_SHARE + RETRY_BYTES;
}

uint64_t
ss_affordable_bytes(Pool *pool)
{
	_Atomic uint64_t *words = pool_header(pool)->live.words;
	uint64_t room = pool_room(pool);

	if (words[LIVE_FAILED_BYTES] == 0 || room >= room_worth_a_retry(words[LIVE_FAILED_ROOM]))
		return room / ROOM_TO_BYTES_RATIO;
	return lesser_of(room / ROOM_TO_BYTES_RATIO, words[LIVE_FAILED_BYTES] / 2);
}

static uint64_t
bytes_of(const PackList *list)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < list->count; i++)
		bytes += list->packs[i].bytes;
	return bytes;
}

/* A quota, fragmentation or a new basis can defeat our estimate.  We then remember the failure. */
static PoolStatus
repack(PoolIndex *index, const PackList *merged, ChainCursor frozen, uint64_t frozen_bytes)
{
	PoolStatus status = ss_repack(index, BLOCK_ADDS, merged, frozen);

	if (pool_is_out_of_space(index->pool, status))
	{
		_Atomic uint64_t *words = pool_header(index->pool)->live.words;

		words[LIVE_FAILED_BYTES] = bytes_of(merged) + frozen_bytes;
		words[LIVE_FAILED_ROOM] = pool_room(index->pool);
	}
	return status;
}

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

	if (holds_halves(shape_of(index)))
		limit /= MEMORY_TO_HALVES_RATIO;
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

	/* One page is always worth a try. */
	budget = lesser_of(budget, ss_affordable_bytes(index->pool) + 1);
	POOL_TRY(ss_chain_shorten(&frozen, budget, &bytes));
	choose_packs(index, &manifest, bytes, budget, &merged);
	status = repack(index, &merged, frozen, bytes);
	if (merged.count > 0 && pool_is_out_of_space(index->pool, status))
	{
		pool_pause(index->pool);
		status = repack(index, &(PackList){0}, frozen, bytes);
	}
	ss_packs_release(index->pool, &merged);
	if (status != POOL_OK)
		ss_buffer_thaw(index->pool);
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
		choose_packs(index, &manifest, 0, ss_affordable_bytes(index->pool), &merged);
		if (merged.count > 0)
			status = repack(index, &merged, chain_cursor(index->pool, 0), 0);
		ss_packs_release(index->pool, &merged);
		POOL_TRY(status);
	}
}

/* The size of the merge that is due among so many bytes of the smallest packs. */
static uint64_t
due_merge_bytes(PoolIndex *index, const ManifestView *manifest, uint64_t limit)
{
	PackList merged = {0};
	uint64_t bytes;

	choose_packs(index, manifest, 0, limit, &merged);
	bytes = bytes_of(&merged);
	ss_packs_release(index->pool, &merged);
	return bytes;
}

static PoolStatus
restore_a_tree(PoolIndex *index)
{
	ManifestView manifest;
	const Pack *found;
	Pack pack;

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	found = ss_manifest_find_treeless(index, &manifest);
	if (found == NULL)
		return POOL_OK;
	pack = *found;
	return ss_restore_tree(index, &pack);
}

/* A tree is restored first, because inserts may be waiting for the room that this frees. */
static PoolStatus
reorganize(PoolIndex *index, uint64_t budget)
{
	bool is_unlimited = index->tidy_budget == TIDY_UNLIMITED;
	ManifestView manifest;

	POOL_TRY(ss_scrap_reclaim(index->pool));
	if (is_unlimited)
		POOL_TRY(restore_a_tree(index));
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	if (ss_buffer_is_long(buffer_cursor(index->pool, &manifest)))
		POOL_TRY(ss_pack_buffer(index, budget));
	return is_unlimited ? merge_packs(index) : POOL_OK;
}

/* Tells the host of the work that no tidy within the budget will do, and whether it has room. */
static PoolStatus
report_work_left(PoolIndex *index, uint64_t budget, bool ran_out_of_space)
{
	uint64_t least_merge = budget == UINT64_MAX ? 0 : budget;
	ManifestView manifest;
	bool can_go_on;
	bool is_treeless;
	bool is_long;

	/* Other processes may have inserted meanwhile. */
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	is_long = ss_buffer_is_long(buffer_cursor(index->pool, &manifest));
	is_treeless = ss_manifest_find_treeless(index, &manifest) != NULL;

	/* Only a full tidy tries to restore a tree, so only its failure says that there is no room. */
	can_go_on = ran_out_of_space ? is_treeless && budget != UINT64_MAX : is_treeless || is_long;
	index->tidy_is_unfinished = is_treeless || is_long || ran_out_of_space;
	if (!can_go_on)
	{
		uint64_t due = due_merge_bytes(index, &manifest, UINT64_MAX);

		if (due > least_merge)
		{
			uint64_t affordable =
				due_merge_bytes(index, &manifest, ss_affordable_bytes(index->pool));

			/* A full tidy has made the merges that fit, but for those that memory rules out. */
			index->tidy_is_unfinished |= affordable < due || affordable > budget;
			can_go_on = affordable > budget && !ran_out_of_space;
		}
	}
	index->tidy_awaits_room =
		index->tidy_is_unfinished && !can_go_on ? room_worth_a_retry(pool_room(index->pool)) : 0;
	return POOL_OK;
}

PoolStatus
ss_tidy(PoolIndex *index)
{
	uint64_t budget = index->tidy_budget == TIDY_UNLIMITED ? UINT64_MAX : index->tidy_budget;
	PoolStatus status = reorganize(index, budget);

	if (status == POOL_OK || pool_is_out_of_space(index->pool, status))
		POOL_TRY(report_work_left(index, budget, status != POOL_OK));
	return status;
}
