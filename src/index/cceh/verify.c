/*
 * The verifier: the invariants of README.md, as code.
 */
#include <inttypes.h>

#include "index/cceh/operations.h"

typedef struct Verifier
{
	Table table;
	EntryVisitor visit;
	void *context;

	/* While the spill tree is read. */
	PoolStatus status;
	bool has_reached;
	uint64_t reached_hash;
} Verifier;

static PoolStatus
hash_damaged(const Table *table, uint64_t hash, const char *fault)
{
	return pool_fail(table->pool, POOL_DAMAGED, "hash %016" PRIx64 " %s", hash, fault);
}

static PoolStatus
verify_slot(const Table *table, const Segment *segment, const CcehKey *key)
{
	SegmentKeys same;
	uint32_t copies = 0;
	uint32_t entries = 0;

	if (key_is_marker(key) ? key->tail != SLOT_MARKER
						   : b3_row(key) == 0 || b3_row(key) == B3_LAST_ROW)
		return hash_damaged(table, key->prefix, "names an impossible row");
	same.count = segment_probe(table, segment, key->prefix, same.keys);
	for (uint32_t i = 0; i < same.count; i++)
	{
		copies += same.keys[i].tail == key->tail;
		entries += !key_is_marker(&same.keys[i]);
	}
	if (copies == 0)
		return hash_damaged(table, key->prefix, "lies beyond its bucket's reach");
	if (copies > 1 || entries > CCEH_INLINE_ROWS)
		return hash_damaged(table, key->prefix, "has too many slots");
	return POOL_OK;
}

static PoolStatus
verify_segment(void *context, const Table *table, Segment *segment, Span span)
{
	const Verifier *verifier = context;
	SegmentKeys slots;

	slots.count = cceh_segment_gather(table, segment, span, slots.keys);
	for (const CcehKey *key = slots.keys; key < slots.keys + slots.count; key++)
	{
		IndexEntry entry = b3_entry_of(key);

		POOL_TRY(verify_slot(table, segment, key));
		if (!key_is_marker(key))
			verifier->visit(verifier->context, &entry);
	}
	return POOL_OK;
}

static PoolStatus
verify_latest(const Table *table)
{
	SegmentLink link;
	Span span;
	Span linked;

	POOL_TRY(cceh_latest_installed(table, &span, &link));
	linked = cceh_span_at(table, span.first, link);
	if (link != 0 && (table_link(table, span.first) != link || linked.first != span.first ||
					  linked.end != span.end))
		return pool_fail(table->pool, POOL_DAMAGED, "the newest segment is not where it says");
	return POOL_OK;
}

static PoolStatus
verify_spare(const Table *table, PoolMarks *marks)
{
	const Directory *directory = table->directory;
	Directory *spare;

	POOL_TRY(cceh_directory_spare(table, &spare));
	if (spare == NULL)
		return POOL_OK;
	for (uint64_t i = 0; i < 2 * directory->copied; i++)
		if (spare->links[i] != directory->links[i / 2])
			return pool_fail(table->pool, POOL_DAMAGED, "the spare directory has a wrong link");
	return marks_add(marks, directory->spare, directory_size(table->depth + 1));
}

static PoolStatus
verify_way_to_spilled(Table *table, uint64_t hash)
{
	SegmentKeys same;
	SegmentLink link;
	Segment *segment;

	POOL_TRY(segment_find(table, position_of(hash), &link, &segment));
	same.count = segment_probe(table, segment, hash, same.keys);
	if ((link & LINK_OVERFLOWED) || keys_have_marker(&same))
		return POOL_OK;
	return hash_damaged(table, hash, "has spilled entries that nothing leads to");
}

static void
visit_spilled(void *context, const IndexEntry *entry)
{
	Verifier *verifier = context;

	if (verifier->status != POOL_OK)
		return;
	if (entry->size != 0)
		verifier->status = hash_damaged(&verifier->table, entry->prefix, "has a body");
	else if (!verifier->has_reached || entry->prefix != verifier->reached_hash)
		verifier->status = verify_way_to_spilled(&verifier->table, entry->prefix);
	verifier->has_reached = true;
	verifier->reached_hash = entry->prefix;
	if (verifier->status == POOL_OK)
		verifier->visit(verifier->context, entry);
}

PoolStatus
cceh_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Verifier verifier = {.table = table_of(index), .visit = visit, .context = context};
	PoolIndex tree = cceh_spill_tree(index->pool);

	POOL_TRY(table_load(&verifier.table));
	POOL_TRY(cceh_mark_segments(&verifier.table, marks, verify_segment, &verifier));
	POOL_TRY(verify_latest(&verifier.table));
	POOL_TRY(verify_spare(&verifier.table, marks));
	if (spill_exists(index->pool))
		POOL_TRY(b3tree_ops.verify(&tree, marks, visit_spilled, &verifier));
	return verifier.status;
}
