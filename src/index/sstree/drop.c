/*
 * IndexOps.drop(): marks single records removed, as a sweep does, and leaves their room to that.
 *
 * A scan has no copy of a neighbour's vector, so it names the place by its own query and the rank;
 * see SstreePlace.  One more search then finds all of its dead neighbours.
 */
#include "index/drop_set.h"
#include "index/sstree/audit.h"
#include "index/sstree/chain.h"
#include "index/sstree/manifest.h"

/* To pass over fewer dead entries costs later scans less than that search. */
#define LEAST_DROPPED 16

typedef struct Dropper
{
	DropSet set;
	Pool *pool;
	PoolStatus status;
} Dropper;

/* We do not know which pack has the row, so we tell the keepers of copies of each that might. */
static PoolStatus
count_removal(Pool *pool, RowId row)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read(pool, &manifest));
	for (uint32_t i = 0; i < manifest.pack_count; i++)
	{
		const Pack *pack = &manifest.stored->packs[i];
		ChainCursor cursor = chain_cursor(pool, pack->records);

		if (pack_spans_row(pack, row) && ss_chain_next_page(&cursor))
			cursor_page(&cursor)->removals++;
		POOL_TRY(cursor.status);
	}
	return POOL_OK;
}

/* A search shows each vector where it lies in its record. */
static void
mark_if_dead(void *context, const IndexEntry *entry)
{
	Dropper *dropper = context;
	StoredRecord *stored = (StoredRecord *) ((char *) entry->body - offsetof(StoredRecord, body));

	if (dropper->status != POOL_OK || !drop_set_has(&dropper->set.sweep, entry->row))
		return;
	record_remove(dropper->pool, stored);
	dropper->status = count_removal(dropper->pool, entry->row);
}

/* Searches as far as the entries from the first on that share a place's query.  Counts those. */
static PoolStatus
drop_near(PoolIndex *index, Dropper *dropper, const IndexEntry *entries, uint32_t count,
		  uint32_t *done)
{
	const SstreePlace *place = entries->body;
	SstreeScan scan = {.query = entries->body, .query_size = entries->size};
	uint64_t last_rank = entries->prefix;

	*done = 1;
	if (entries->flag)
	{
		scan = (SstreeScan){
			.query = place->query, .query_size = place->query_size, .metric = place->metric};
		for (; *done < count && entries[*done].body == place; ++*done)
			last_rank = entries[*done].prefix > last_rank ? entries[*done].prefix : last_rank;
	}
	else
		last_rank = sstree_rank(shape_of(index), entries, entries->body, entries->size);
	return sstree_visit(index, &scan, last_rank, mark_if_dead, dropper);
}

PoolStatus
ss_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	Dropper dropper = {.pool = index->pool};

	CORE_ASSERT(pool_is_entered(index->pool));
	drop_set_begin(&dropper.set, entries, count);
	for (uint32_t i = 0, done = 1; count >= LEAST_DROPPED && i < count; i += done)
	{
		done = 1;
		if (!dropper.set.is_met[i])
			POOL_TRY(drop_near(index, &dropper, entries + i, count - i, &done));
		POOL_TRY(dropper.status);
	}
	return POOL_OK;
}
