/*
 * Creates a tree, derives its sizes from the memory limit, and manages the batch.  The host's
 * cbt_append() and cbt_set_body() end here, and the other files call here for room in the batch.
 */
#include <string.h>

#include "agg/cbt/tree.h"

#define MIN_BATCH_RECORDS 16
#define MIN_BATCH_BODIES ((size_t) 1024)
/* A larger batch would only sort more slowly. */
#define MAX_BATCH_BODIES ((size_t) 32 << 20)
/* Bodies take at most this fraction of the memory, to leave the rest to merged groups. */
#define BODY_MEMORY_DIVISOR 4
/* LZ4 looks no further back than twice this. */
#define MAX_FRAGMENT_BODIES ((size_t) 32 << 10)
/* The batch starts small, for small inputs, and grows by this many doublings at a time. */
#define FIRST_BATCH_RECORDS 128
#define GROWTH_SHIFT 2
/*
 * Columns are one cache line further apart than they need be.  Otherwise, with a capacity that is a
 * power of two, all words of a record would compete for one set of the cache.
 */
#define COLUMN_GAP 8
/* What CbtSorted takes for each record. */
#define SORT_BYTES (sizeof(uint64_t) + 2 * sizeof(uint32_t) + sizeof(uint8_t))

/*
 * The fanout is chosen so that a spill gives each child about so many records, or bytes of bodies.
 * Smaller fragments would not be worth a read from the file.
 */
#define RECORDS_PER_CHILD 128
#define BODY_BYTES_PER_CHILD 4096
#define MIN_FANOUT 4
#define MAX_FANOUT 256
#define FRAGMENTS_PER_BATCH 8
/* Nodes may take this part of the memory.  Past that, leaves overfill and split when read. */
#define NODE_MEMORY_DIVISOR 16

static size_t
clamp_size(size_t value, size_t least, size_t most)
{
	return value < least ? least : value > most ? most : value;
}

static size_t
column_count(const CbtShape *shape)
{
	return 1 + (size_t) shape->words + (shape->usual_body > 0);
}

CbtLimits
cbt_limits(const CbtShape *shape)
{
	size_t share = shape->memory_limit / 2;
	size_t fixed = column_count(shape) * sizeof(uint64_t) + SORT_BYTES;
	size_t most_bodies =
		clamp_size(shape->memory_limit / BODY_MEMORY_DIVISOR, MIN_BATCH_BODIES, MAX_BATCH_BODIES);
	size_t records =
		clamp_size(share / (fixed + shape->usual_body), MIN_BATCH_RECORDS, MAX_BATCH_RECORDS);
	size_t bodies = clamp_size(share > records * fixed ? share - records * fixed : 0,
							   MIN_BATCH_BODIES, most_bodies);
	size_t usual_bodies = clamp_size(records * shape->usual_body, 0, bodies);
	size_t fanout = clamp_size(records / RECORDS_PER_CHILD, MIN_FANOUT, MAX_FANOUT);

	return (CbtLimits){
		.batch_records = records,
		.batch_bodies = bodies,
		.fanout = clamp_size(usual_bodies / BODY_BYTES_PER_CHILD, fanout, MAX_FANOUT),
		.fragment_records = clamp_size(records / FRAGMENTS_PER_BATCH, 1, MAX_FRAGMENT_RECORDS),
		.fragment_bodies = clamp_size(bodies / FRAGMENTS_PER_BATCH, 1, MAX_FRAGMENT_BODIES),
		.nodes = shape->memory_limit / NODE_MEMORY_DIVISOR / sizeof(CbtNode),
	};
}

Cbt *
cbt_create(const CbtShape *shape, const CbtHost *host)
{
	Cbt *tree = host->allocate(host->context, NULL, sizeof(Cbt));

	*tree = (Cbt){.host = host,
				  .shape = *shape,
				  .limits = cbt_limits(shape),
				  .counts.height = 1,
				  .may_spill = shape->rival.memory_limit == 0,
				  .root_high = UINT64_MAX,
				  .batch_high = UINT64_MAX};
	if (cbt_has_bodies(tree))
		cbt_reserve_bodies(tree, MIN_BATCH_BODIES);
	return tree;
}

CbtBatch *
cbt_batch(Cbt *tree)
{
	return &tree->batch;
}

const CbtCounts *
cbt_counts(const Cbt *tree)
{
	return &tree->counts;
}

/* Grows the one allocation that holds the batch's columns and the arrays of tree->sorted. */
void
cbt_reserve_records(Cbt *tree, uint32_t capacity)
{
	CbtBatch *batch = &tree->batch;
	CbtSorted *sorted = &tree->sorted;
	size_t columns = column_count(&tree->shape);
	size_t stride = capacity + (capacity > FIRST_BATCH_RECORDS ? COLUMN_GAP : 0);
	size_t size = columns * stride * sizeof(uint64_t) + capacity * SORT_BYTES;

	CORE_ASSERT(capacity <= MAX_BATCH_RECORDS);
	if (capacity <= tree->batch_capacity)
		return;
	batch->columns = tree->host->allocate(tree->host->context, batch->columns, size);
	for (size_t column = columns - 1; column > 0; column--)
		memmove(batch->columns + column * stride, batch->columns + column * batch->stride,
				batch->count * sizeof(uint64_t));
	batch->stride = stride;
	batch->extents = cbt_has_bodies(tree) ? batch->columns + (columns - 1) * stride : NULL;
	sorted->hashes = batch->columns + columns * stride;
	sorted->records = (uint32_t *) (sorted->hashes + capacity);
	sorted->spare = sorted->records + capacity;
	sorted->begins_group = (uint8_t *) (sorted->spare + capacity);
	tree->batch_capacity = capacity;
}

/*
 * Returns room after the bodies in use.  The batch passes its limit only if a long body needs that.
 */
char *
cbt_reserve_bodies(Cbt *tree, size_t size)
{
	size_t needed = tree->bodies_used + size;

	if (needed > tree->bodies_capacity)
	{
		size_t limit = tree->limits.batch_bodies;
		size_t capacity = needed > limit ? needed + limit / FRAGMENTS_PER_BATCH
										 : clamp_size(needed * 2, needed, limit);

		tree->batch.bodies =
			tree->host->allocate(tree->host->context, tree->batch.bodies, capacity + SHORT_BODY);
		tree->bodies_capacity = capacity;
	}
	return tree->batch.bodies + tree->bodies_used;
}

char *
cbt_reserve_scratch(Cbt *tree, CbtScratch *scratch, size_t size)
{
	if (size > scratch->size)
	{
		scratch->size = size + size / 4;
		scratch->data = tree->host->allocate(tree->host->context, scratch->data, scratch->size);
	}
	return scratch->data;
}

/* Empties the batch, but for its first record if "count" is one. */
void
cbt_truncate_batch(Cbt *tree, uint32_t count)
{
	CbtBatch *batch = &tree->batch;

	CORE_ASSERT(count <= 1);
	batch->count = count;
	tree->bodies_used = 0;
	if (count == 0 || !cbt_has_bodies(tree))
		return;

	/* The host's merging may have given the record a body further on. */
	tree->bodies_used = cbt_body_size(batch, 0);
	memmove(batch->bodies, cbt_body(batch, 0), tree->bodies_used);
	batch->extents[0] = tree->bodies_used;
}

uint32_t
cbt_room(const Cbt *tree, size_t *body_bytes)
{
	bool is_full = tree->bodies_used >= tree->limits.batch_bodies;

	CORE_ASSERT(tree->unread == NULL);
	*body_bytes = is_full ? 0 : tree->limits.batch_bodies - tree->bodies_used;
	return is_full ? 0 : tree->batch_capacity - tree->batch.count;
}

uint32_t *
cbt_idle_space(const Cbt *tree, uint32_t *capacity)
{
	*capacity = tree->batch_capacity;
	return (uint32_t *) tree->sorted.hashes;
}

__attribute__((noinline)) bool
cbt_make_room(Cbt *tree)
{
	uint32_t capacity = tree->limits.batch_records;

	if (tree->batch_capacity == capacity || tree->bodies_used >= tree->limits.batch_bodies)
	{
		cbt_empty_root(tree);
		return true;
	}
	while (capacity >> GROWTH_SHIFT > tree->batch_capacity &&
		   capacity >> GROWTH_SHIFT >= FIRST_BATCH_RECORDS)
		capacity >>= GROWTH_SHIFT;
	cbt_reserve_records(tree, capacity);
	return false;
}

uint32_t
cbt_append(Cbt *tree)
{
	CORE_ASSERT(tree->unread == NULL);
	if (tree->batch.count == tree->batch_capacity || tree->bodies_used >= tree->limits.batch_bodies)
		cbt_make_room(tree);
	return tree->batch.count++;
}

char *
cbt_set_body(Cbt *tree, uint32_t record, size_t size)
{
	char *body = cbt_reserve_bodies(tree, size);

	CORE_ASSERT(cbt_has_bodies(tree) && record < tree->batch.count && size <= CBT_MAX_BODY);
	tree->batch.extents[record] = (uint64_t) tree->bodies_used << 32 | size;
	tree->bodies_used += size;
	return body;
}

char *
cbt_set_bodies(Cbt *tree, uint32_t first, uint32_t count, const uint32_t *sizes)
{
	uint64_t *extents = tree->batch.extents + first;
	size_t end = tree->bodies_used;
	char *bodies;

	CORE_ASSERT(cbt_has_bodies(tree) && first + count <= tree->batch_capacity);
	for (uint32_t i = 0; i < count; i++)
	{
		extents[i] = (uint64_t) end << 32 | sizes[i];
		end += sizes[i];
	}
	bodies = cbt_reserve_bodies(tree, end - tree->bodies_used);
	tree->bodies_used = end;
	return bodies;
}
