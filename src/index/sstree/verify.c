/*
 * The invariants of the README as code, and recovery, which finds no change half done.
 */
#include "index/sstree/verify.h"

#include <inttypes.h>

#include "index/sstree/search.h"

static bool
suits_pack(const SstreeShape *shape, const Pack *pack, const IndexEntry *entry)
{
	PackKind kind = ss_vector_kind(shape, entry->body, entry->size);

	if (!pack_spans_row(pack, entry->row))
		return false;
	if (pack->kind == PACK_TREE || pack->kind == PACK_ZERO)
		return kind == pack->kind && entry->size == sstree_vector_size(shape, pack->dimensions);
	return (kind == PACK_LAST) == (pack->kind == PACK_LAST);
}

static bool
has_possible_size(const SstreeShape *shape, const IndexEntry *entry)
{
	uint32_t dimensions = entry_dimensions(shape, entry);

	return dimensions <= SSTREE_MAX_DIMENSIONS &&
		   entry->size == sstree_vector_size(shape, dimensions);
}

static bool
suits_page(const ChainCursor *cursor, const Record *record, RowId last_row)
{
	uint64_t least_row = cursor_page(cursor)->least_row;

	return record->entry.row >= (least_row & ~ROWS_UNSORTED) &&
		   ((least_row & ROWS_UNSORTED) != 0 || record->entry.row >= last_row ||
			record->offset == cursor->page + sizeof(ChainPage));
}

/* The pack is NULL for the buffer. */
static PoolStatus
check_records(PoolIndex *index, ChainCursor cursor, const Pack *pack, EntryVisitor visit,
			  void *context)
{
	const SstreeShape *shape = shape_of(index);
	uint64_t count = 0;
	uint64_t bytes = 0;
	RowId last_row = 0;
	Record record;

	while (chain_next_record(&cursor, &record))
	{
		const IndexEntry *entry = &record.entry;

		REQUIRE(index->pool,
				entry->row != 0 && has_possible_size(shape, entry) &&
					(pack == NULL ||
					 (suits_pack(shape, pack, entry) && suits_page(&cursor, &record, last_row))),
				"record %" PRIu64 " does not belong where it is", record.offset);
		last_row = entry->row;
		if (!record.removed)
			visit(context, entry);
		bytes += record_size(entry->size);
		if (++count % RECORDS_BETWEEN_PAUSES == 0)
			pool_pause(index->pool);
	}
	POOL_TRY(cursor.status);
	REQUIRE(index->pool,
			pack == NULL || (count > 0 && count == pack->count && bytes == pack->bytes),
			"a pack holds other records than the manifest says");
	return POOL_OK;
}

static PoolStatus
mark_pages(Pool *pool, PoolMarks *marks)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read_checked(pool, &manifest));
	POOL_TRY(marks_add(marks, manifest.offset, manifest.size));
	for (uint32_t i = 0; i < manifest.pack_count; i++)
	{
		POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->packs[i].records), marks));
		POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->packs[i].nodes), marks));
	}
	POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->basis), marks));
	return ss_chain_mark(buffer_cursor(pool, &manifest), marks);
}

PoolStatus
ss_recover(PoolIndex *index, PoolMarks *marks)
{
	ManifestView manifest;

	ss_scrap_forget(index->pool);
	POOL_TRY(mark_pages(index->pool, marks));
	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	if (ss_manifest_find_treeless(index, &manifest) != NULL)
		pool_request_tidy(index->pool);
	return POOL_OK;
}

static PoolStatus
check_basis(Pool *pool)
{
	Forest forest;

	POOL_TRY(ss_forest_read(pool, &forest));
	REQUIRE(pool,
			forest.basis.matrix == NULL ||
				ss_basis_gain(pool->host, &forest.basis) == forest.basis.gain,
			"the basis does not match its gain");
	return POOL_OK;
}

PoolStatus
ss_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Pool *pool = index->pool;
	Forest forest;

	POOL_TRY(mark_pages(pool, marks));
	POOL_TRY(ss_scrap_mark(pool, marks));
	POOL_TRY(check_basis(pool));
	for (uint32_t i = 0;; i++)
	{
		Pack pack;

		/* Again for each step, since checking records pauses. */
		POOL_TRY(ss_forest_read(pool, &forest));
		if (i >= forest.pack_count)
			return check_records(index, forest.buffer, NULL, visit, context);
		pack = forest.packs[i];
		POOL_TRY(check_records(index, chain_cursor(pool, pack.records), &pack, visit, context));
		POOL_TRY(ss_forest_read(pool, &forest));
		if (pack.kind == PACK_TREE)
			POOL_TRY(ss_verify_tree(index, &pack, &forest.basis));
	}
}
