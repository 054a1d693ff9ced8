/*
 * The entries, part by part, for whoever keeps a copy of them.
 */
#include "index/sstree/manifest.h"

typedef struct Listing
{
	bool (*wants)(void *context, const SstreePart *part);
	EntryVisitor visit;
	void *context;
	uint32_t width; /* of a coordinate */
} Listing;

/* The count of removals is read before the marks, so a copy is never newer by its count. */
static PoolStatus
list_part(const Listing *listing, SstreePart part, ChainCursor cursor)
{
	Record record;

	if (ss_chain_next_page(&cursor))
		part.removals = atomic_load(&cursor_page(&cursor)->removals);
	if (cursor.status != POOL_OK || !listing->wants(listing->context, &part))
		return cursor.status;
	for (uint64_t i = 1; chain_next_record(&cursor, &record); i++)
	{
		if (part.id != 0 && i > part.most_count)
			return pool_fail(cursor.pool, POOL_DAMAGED, "a pack has too many records");
		if (part.dimensions != 0 && record.entry.size != part.dimensions * listing->width)
			return pool_fail(cursor.pool, POOL_DAMAGED, "a vector in a tree has the wrong length");
		record.entry.prefix = record.offset;
		if (!record.removed)
			listing->visit(listing->context, &record.entry);
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			cursor.pool->host->check_interrupts();
	}
	return cursor.status;
}

PoolStatus
sstree_list(PoolIndex *index, bool (*wants)(void *context, const SstreePart *part),
			EntryVisitor visit, void *context)
{
	Listing listing = {wants, visit, context, shape_of(index)->coordinate_size};
	ManifestView manifest;

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	for (uint32_t i = 0; i < manifest.pack_count; i++)
	{
		const Pack *pack = &manifest.stored->packs[i];
		SstreePart part = {.id = pack->id,
						   .most_count = pack->count,
						   .dimensions = pack->kind == PACK_TREE ? pack->dimensions : 0};

		POOL_TRY(list_part(&listing, part, chain_cursor(index->pool, pack->records)));
	}
	return list_part(&listing, (SstreePart){0}, buffer_cursor(index->pool, &manifest));
}
