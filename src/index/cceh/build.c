/*
 * The bulk build.  Sorted hashes come in the order of the directory, so each segment is written
 * once, for the largest span whose entries fit.  The directory comes last.
 */
#include "index/cceh/operations.h"

/* Later rows of a key follow its earlier ones, so they seldom need room between them. */
#define SPILL_FILL_PERCENT 90

struct CcehBuilder
{
	Table table;
	uint32_t limit;      /* of slots used in a segment */
	uint64_t least_span; /* see CCEH_LINKS_PER_SEGMENT */

	uint64_t written_to; /* the end of the last segment's span */
	SegmentLink last_written;
	uint64_t smallest_written;
	SegmentKeys waiting; /* for the next segment */

	/* The entries of the latest hash, until there are too many. */
	CcehKey group[CCEH_INLINE_ROWS];
	uint32_t group_count;
	bool group_spills;

	PoolIndex tree;
	B3Builder *tree_builder;
};

CcehBuilder *
cceh_build_begin(PoolIndex *index, uint64_t entries, int fill_percent)
{
	CcehBuilder *builder = index->pool->host->allocate(sizeof(CcehBuilder));
	Table table = table_of(index);
	uint32_t limit = table_slots(&table) * (uint32_t) fill_percent / 100;
	uint64_t most_links = (entries / limit + 1) * CCEH_LINKS_PER_SEGMENT;
	int depth = 0;

	while (depth < CCEH_MAX_DEPTH && UINT64_C(1) << depth < most_links)
		depth++;
	*builder = (CcehBuilder){.table = table,
							 .limit = limit,
							 .least_span = POSITIONS >> depth,
							 .smallest_written = POSITIONS,
							 .tree = cceh_spill_tree(index->pool)};
	return builder;
}

static PoolStatus
spill(CcehBuilder *builder, const CcehKey *key)
{
	if (builder->tree_builder == NULL)
		builder->tree_builder = b3tree_build_begin(&builder->tree, SPILL_FILL_PERCENT, false);
	return b3tree_build_add(builder->tree_builder, key);
}

/* Writes the largest span that ends by a position, or else the least one, as overflowed. */
static PoolStatus
write_segment(CcehBuilder *builder, uint64_t position)
{
	const Table *table = &builder->table;
	SegmentKeys *waiting = &builder->waiting;
	uint64_t first = builder->written_to;
	uint64_t size = first == 0 ? POSITIONS : first & -first;
	uint32_t count = waiting->count;
	PoolOffset offset;
	Segment *segment;

	while (first + size > position && size > builder->least_span)
		size /= 2;
	while (count > 0 && position_of(waiting->keys[count - 1].prefix) >= first + size)
		count--;
	POOL_TRY(pool_allocate(table->pool, table->segment_size, &offset));
	segment = segment_at(table, segment_link(offset));
	if (segment == NULL)
		return pool_failure(table->pool);
	segment->head.span = cceh_span_pack((Span){first, first + size});
	segment->head.built_before = builder->last_written;
	cceh_segment_write(table, segment, waiting->keys, count);

	waiting->count -= count;
	memmove(waiting->keys, &waiting->keys[count], waiting->count * sizeof(CcehKey));
	builder->last_written = segment_link(offset) | (first + size > position ? LINK_OVERFLOWED : 0);
	builder->written_to = first + size;
	if (size < builder->smallest_written)
		builder->smallest_written = size;
	return POOL_OK;
}

/* What overflows a segment is the last of its span, so the spill tree gets its keys in order. */
static ALWAYS_INLINE PoolStatus
add_slot(CcehBuilder *builder, const CcehKey *key)
{
	uint64_t position = position_of(key->prefix);

	while (UNLIKELY(builder->waiting.count == builder->limit))
		POOL_TRY(write_segment(builder, position));
	if (UNLIKELY(position < builder->written_to))
		return key_is_marker(key) ? POOL_OK : spill(builder, key);
	builder->waiting.keys[builder->waiting.count++] = *key;
	return POOL_OK;
}

static ALWAYS_INLINE PoolStatus
end_group(CcehBuilder *builder)
{
	for (uint32_t i = 0; !builder->group_spills && i < builder->group_count; i++)
		POOL_TRY(add_slot(builder, &builder->group[i]));
	builder->group_count = 0;
	builder->group_spills = false;
	return POOL_OK;
}

PoolStatus
cceh_build_add(CcehBuilder *builder, const IndexEntry *entry)
{
	CcehKey key = {entry->prefix, b3_tail(entry->flag, entry->row), NULL};

	if (key.prefix != builder->group[0].prefix)
		POOL_TRY(end_group(builder));
	if (LIKELY(builder->group_count < CCEH_INLINE_ROWS))
	{
		builder->group[builder->group_count++] = key;
		return POOL_OK;
	}
	if (!builder->group_spills)
	{
		builder->group_spills = true;
		POOL_TRY(add_slot(builder, &(CcehKey){key.prefix, SLOT_MARKER, NULL}));
		for (uint32_t i = 0; i < builder->group_count; i++)
			POOL_TRY(spill(builder, &builder->group[i]));
	}
	return spill(builder, &key);
}

static PoolStatus
write_directory(CcehBuilder *builder)
{
	Table *table = &builder->table;

	POOL_TRY(end_group(builder));
	while (builder->written_to < POSITIONS)
		POOL_TRY(write_segment(builder, POSITIONS));
	POOL_TRY(
		cceh_directory_create(table, POSITION_BITS - __builtin_ctzll(builder->smallest_written)));
	for (SegmentLink link = builder->last_written; link != 0;)
	{
		const Segment *segment = segment_at(table, link);

		if (segment == NULL)
			return pool_failure(table->pool);
		cceh_directory_fill(table, cceh_span_unpack(segment->head.span), link);
		link = segment->head.built_before;
	}

	/* Before this store the pool holds no table, and after it all but the spilled entries. */
	pool_commit_root(table->pool, CCEH_DIRECTORY_ROOT, table->root);
	return POOL_OK;
}

PoolStatus
cceh_build_finish(CcehBuilder *builder)
{
	PoolStatus status = write_directory(builder);

	if (status == POOL_OK && builder->tree_builder != NULL)
		status = b3tree_build_finish(builder->tree_builder);
	builder->table.pool->host->release(builder);
	return status;
}
