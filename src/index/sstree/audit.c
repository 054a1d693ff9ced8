/*
 * contains() is a search with radius zero for one row, and walk() reads every chain of records.
 */
#include "index/sstree/audit.h"

#include "index/sstree/search.h"

typedef struct Lookup
{
	const IndexEntry *entry;
	bool found;
} Lookup;

static void
compare_entry(void *context, const IndexEntry *entry)
{
	Lookup *lookup = context;

	lookup->found |=
		entry->row == lookup->entry->row && entry->size == lookup->entry->size &&
		(entry->size == 0 || memcmp(entry->body, lookup->entry->body, entry->size) == 0);
}

static PoolStatus
look_through(ChainCursor cursor, Lookup *lookup)
{
	Record record;

	for (uint64_t i = 1; !lookup->found && chain_next_record(&cursor, &record); i++)
	{
		if (!record.removed)
			compare_entry(lookup, &record.entry);
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			cursor.pool->host->check_interrupts();
	}
	return cursor.status;
}

/*
 * A pack without a tree has its records in the order in which they came, which is mostly in long
 * runs of ascending rows.  So we first try each page at which such a run passes the row.
 */
static PoolStatus
look_in_likely_pages(ChainCursor cursor, Lookup *lookup)
{
	ChainCursor previous = chain_cursor(cursor.pool, 0);
	RowId previous_row = 0;
	Record first;

	for (; !lookup->found && chain_next_record(&cursor, &first); cursor.position = cursor.end)
	{
		if (first.entry.row > lookup->entry->row || first.entry.row < previous_row)
			POOL_TRY(look_through(previous, lookup));
		previous_row = first.entry.row;
		previous.next = previous.last = first.entry.row <= lookup->entry->row ? cursor.page : 0;
	}
	POOL_TRY(cursor.status);
	return look_through(previous, lookup);
}

/* A loose pack may hold any vector that does not come last; see the table in README.md. */
static bool
may_hold_flat(const Search *search, const Pack *pack)
{
	if (pack->kind == PACK_TREE || !pack_spans_row(pack, search->only_row))
		return false;
	return pack->kind == search->query_kind ||
		   (pack->kind == PACK_LOOSE && search->query_kind != PACK_LAST);
}

static PoolStatus
look_in_flat_packs(const Search *search, PoolStatus (*look)(ChainCursor cursor, Lookup *lookup),
				   Lookup *lookup)
{
	const Forest *forest = search->forest;

	for (uint32_t i = 0; i < forest->pack_count && !lookup->found; i++)
		if (may_hold_flat(search, &forest->packs[i]))
			POOL_TRY(look(chain_cursor(search->pool, forest->packs[i].records), lookup));
	return POOL_OK;
}

PoolStatus
ss_contains(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	SstreeScan scan = {.query = entry->body, .query_size = entry->size};
	Lookup lookup = {.entry = entry};
	Forest forest = {0};
	Search search = ss_search_make(index, &forest, &scan);

	*found = false;
	search.only_row = entry->row;
	search.visit = compare_entry;
	search.context = &lookup;
	ss_search_lower_reach(&search, sstree_rank(shape_of(index), entry, entry->body, entry->size));
	POOL_TRY(ss_forest_read(index->pool, &forest));
	POOL_TRY(ss_search_execute(&search));
	POOL_TRY(look_in_flat_packs(&search, look_in_likely_pages, &lookup));
	POOL_TRY(look_in_flat_packs(&search, look_through, &lookup));
	*found = lookup.found;
	return POOL_OK;
}

static PoolStatus
show_chain(ChainCursor cursor, EntryVisitor visit, void *context)
{
	Record record;

	for (uint64_t i = 1; chain_next_record(&cursor, &record); i++)
	{
		if (!record.removed)
			visit(context, &record.entry);
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			pool_pause(cursor.pool);
	}
	pool_pause(cursor.pool);
	return cursor.status;
}

/* Only tidies and sweeps replace the manifest or free a page, and none runs beside a walk. */
PoolStatus
ss_walk(PoolIndex *index, EntryVisitor visit, void *context)
{
	Pool *pool = index->pool;
	ManifestView manifest;
	ChainCursor buffer;
	uint64_t bytes;

	/* Stop at the buffer's present last page, or inserts could keep a slow visitor going. */
	POOL_TRY(ss_manifest_read_checked(pool, &manifest));
	buffer = buffer_cursor(pool, &manifest);
	POOL_TRY(ss_chain_shorten(&buffer, UINT64_MAX, &bytes));
	for (uint32_t i = 0; i < manifest.pack_count; i++)
	{
		POOL_TRY(show_chain(chain_cursor(pool, manifest.stored->packs[i].records), visit, context));
		POOL_TRY(ss_manifest_read(pool, &manifest));
	}
	return show_chain(buffer, visit, context);
}
