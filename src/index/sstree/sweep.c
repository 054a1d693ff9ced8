/*
 * IndexOps.sweep(): marks records removed, and gives their room back by rewriting the packs that
 * have lost many.
 *
 * A rewrite needs room for a copy of all that a pack keeps.  On a full disk we go piece by piece
 * instead, and each piece frees the room for the next.
 */
#include "index/sstree/buffer.h"
#include "index/sstree/builder.h"
#include "index/sstree/tidy.h"

/* A pack is rewritten once it has lost one record in this many. */
#define REWRITE_RATIO 5

/* Small packs fill their pages less well, so a rewrite in pieces gains room only from this loss on.
 */
#define PIECES_RATIO 3

/* Pieces start small enough for the pool's spare room.  They double as far as there is room. */
#define FIRST_PIECE_BYTES (64U << 10)
#define PIECE_SHRINKAGE 4

/* The kernel dirties this much of a file for one store. */
#define DIRTIED_BYTES 4096

/* Counts the records that are removed afterwards, by this sweep or an earlier one. */
static PoolStatus
sweep_chain(ChainCursor cursor, IndexSweep *sweep, uint64_t *removed)
{
	PoolOffset first = cursor.next;
	uint64_t dirtied = 0;
	Record record;

	*removed = 0;
	for (uint64_t i = 1; chain_next_record(&cursor, &record); i++)
	{
		if (!record.removed && sweep->is_doomed(sweep, record.entry.row))
		{
			record_remove(cursor.pool, record.stored);
			((ChainPage *) (cursor.pool->base + first))->removals++;
			record.removed = true;
			sweep->removed++;
			sweep->bytes_written += record.offset / DIRTIED_BYTES != dirtied ? DIRTIED_BYTES : 0;
			dirtied = record.offset / DIRTIED_BYTES;
		}
		*removed += record.removed;
		sweep->kept += !record.removed;
		sweep->bytes_read += record_size(record.entry.size);
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			sweep_pause(sweep, cursor.pool);
	}
	return cursor.status;
}

/* Giving space back takes space for a while.  Where there is none, a later sweep will do it. */
static PoolStatus
unless_out_of_space(PoolStatus status)
{
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

/*
 * Rewrites the first pages of a pack that hold "budget" bytes, and says how many they held.  The
 * later pages stay where they are, and *pack becomes the pack that they now form.  It has no tree,
 * because the old one leads to records that have moved.
 */
static PoolStatus
rewrite_head(PoolIndex *index, Pack *pack, uint64_t budget, uint64_t *bytes)
{
	ChainCursor head = chain_cursor(index->pool, budget > 0 ? pack->records : 0);
	ChainCursor counted;
	Pack rest = *pack;
	Record record;

	POOL_TRY(ss_chain_shorten(&head, budget, bytes));
	for (counted = head; chain_next_record(&counted, &record);)
		rest.count--;
	POOL_TRY(counted.status);
	if (budget > 0)
		rest.records = atomic_load(&cursor_page(&counted)->next);
	if (rest.count > pack->count || (rest.count == 0) != (rest.records == 0))
		return pool_fail(index->pool, POOL_DAMAGED,
						 "a pack holds other records than the manifest says");
	rest.bytes -= *bytes;
	rest.kind = pack->kind == PACK_TREE ? PACK_LOOSE : pack->kind;
	rest.projected = false;
	rest.nodes = rest.root = rest.probed_bytes = 0;
	memset(rest.patience, 0, sizeof(rest.patience));
	POOL_TRY(ss_repack_head(index, pack, head, &rest));
	*pack = rest;
	return POOL_OK;
}

/* As rewrite_head(), for the buffer. */
static PoolStatus
pack_head_of_buffer(PoolIndex *index, uint64_t budget, uint64_t *bytes)
{
	ChainCursor frozen;
	PoolStatus status;

	POOL_TRY(ss_buffer_freeze(index->pool, &frozen));
	POOL_TRY(ss_chain_shorten(&frozen, budget, bytes));
	status = ss_repack(index, BLOCK_REPLACES, &(PackList){0}, frozen);
	if (status != POOL_OK)
		ss_buffer_thaw(index->pool);
	return status;
}

/* Rewrites so many bytes of a pack, or of the buffer if the pack is NULL. */
static PoolStatus
rewrite_in_pieces(PoolIndex *index, Pack *pack, uint64_t left, IndexSweep *sweep)
{
	uint64_t budget = FIRST_PIECE_BYTES;

	while (left > 0 && (pack == NULL || pack->count > 0))
	{
		PoolStatus status;
		uint64_t bytes = 0;

		pool_await_readers(index->pool);
		status = pack != NULL ? rewrite_head(index, pack, budget, &bytes)
							  : pack_head_of_buffer(index, budget, &bytes);
		if (pool_is_out_of_space(index->pool, status) && budget >= POOL_UNIT)
		{
			budget /= PIECE_SHRINKAGE;
			continue;
		}
		POOL_TRY(status);
		left -= bytes > 0 && bytes < left ? bytes : left;
		if (budget * 2 <= ss_affordable_bytes(index->pool) || budget < FIRST_PIECE_BYTES)
			budget *= 2;
		sweep->bytes_written += bytes;
		sweep_pause(sweep, index->pool);
	}
	return POOL_OK;
}

/*
 * Each piece is a revision of its own.  A crash or a cancel between two leaves the rest as a loose
 * pack, which searches read whole until ss_tidy() or the next sweep gives it a tree again.
 */
static PoolStatus
rewrite_pack(PoolIndex *index, Pack *pack, uint64_t removed, IndexSweep *sweep)
{
	PackList alone = {.packs = pack, .count = 1};
	uint64_t kept_bytes =
		removed < pack->count ? pack->bytes / pack->count * (pack->count - removed) : 0;
	bool has_tree = pack->kind == PACK_TREE;
	uint64_t bytes;

	/* Pieces cost a tree its nodes for a while, so we try a copy unless that is sure to fail. */
	if (kept_bytes <= (has_tree ? pool_room(index->pool) + index->pool->spare_asked
								: ss_affordable_bytes(index->pool)))
	{
		PoolStatus status = ss_repack(index, BLOCK_REPLACES, &alone, chain_cursor(index->pool, 0));

		sweep->bytes_written += status == POOL_OK ? kept_bytes : 0;
		if (!pool_is_out_of_space(index->pool, status))
			return status;
	}

	/* Giving up the tree takes only a new manifest, and its nodes make room for the first piece. */
	if (has_tree)
	{
		if (removed * PIECES_RATIO < pack->count)
			return POOL_OK;
		pool_await_readers(index->pool);
		POOL_TRY(rewrite_head(index, pack, 0, &bytes));
		pool_request_tidy(index->pool);
	}
	return rewrite_in_pieces(index, pack, pack->bytes, sweep);
}

PoolStatus
ss_restore_tree(PoolIndex *index, Pack *pack)
{
	return rewrite_pack(index, pack, 0, &(IndexSweep){0});
}

static PoolStatus
sweep_pack(PoolIndex *index, Pack *pack, IndexSweep *sweep)
{
	uint64_t removed;

	POOL_TRY(sweep_chain(chain_cursor(index->pool, pack->records), sweep, &removed));
	if (removed * REWRITE_RATIO < pack->count && !ss_pack_lacks_tree(index, pack))
		return POOL_OK;
	POOL_TRY(unless_out_of_space(rewrite_pack(index, pack, removed, sweep)));
	sweep_pause(sweep, index->pool);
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

static PoolStatus
rewrite_buffer(PoolIndex *index, ChainCursor buffer, IndexSweep *sweep)
{
	PoolStatus status;
	uint64_t bytes;

	POOL_TRY(ss_chain_measure(buffer, &bytes));
	if (bytes > ss_affordable_bytes(index->pool))
		return rewrite_in_pieces(index, NULL, bytes, sweep);
	status = ss_pack_buffer(index, UINT64_MAX);
	if (pool_is_out_of_space(index->pool, status))
		return rewrite_in_pieces(index, NULL, bytes, sweep);
	sweep->bytes_written += bytes;
	return status;
}

PoolStatus
ss_sweep(PoolIndex *index, IndexSweep *sweep)
{
	ManifestView manifest;
	ChainCursor buffer;
	uint64_t removed;

	CORE_ASSERT(pool_is_entered(index->pool));
	POOL_TRY(ss_scrap_reclaim(index->pool));

	/* Nothing tells us when a quota is raised, so each sweep gives failed merges another chance. */
	pool_header(index->pool)->live.words[LIVE_FAILED_BYTES] = 0;
	pool_header(index->pool)->live.tidy_awaits_room = 0;
	POOL_TRY(sweep_packs(index, sweep));
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	POOL_TRY(sweep_chain(buffer_cursor(index->pool, &manifest), sweep, &removed));

	/* Inserts could not have the buffer packed while we ran. */
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	buffer = buffer_cursor(index->pool, &manifest);
	if (removed == 0 && !ss_buffer_is_long(buffer))
		return POOL_OK;
	return unless_out_of_space(rewrite_buffer(index, buffer, sweep));
}
