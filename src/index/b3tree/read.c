/*
 * Searches and range scans, without locks.
 *
 * Pages have no sibling links.  A scan keeps the separators at which it turned towards its start,
 * and takes them up in turn.  Those may lie in pages that have since been replaced, which is
 * harmless: a page's key range never changes, and a replaced page still holds every entry that
 * it held when the scan began.
 */
#include "index/b3tree/leaf.h"

typedef struct Turn
{
	const Page *page;
	uint32_t offset;
} Turn;

#define MAX_TURNS (B3_MAX_LEVELS * MAX_INNER_DEPTH(B3_MAX_PAGE_SIZE))

typedef struct Reader
{
	Tree tree;
	const B3Place *start;
	const B3Place *stop;
	B3Batch *batch;
	uint32_t body_used;
	uint32_t turn_count;
	bool finished;
	Turn turns[MAX_TURNS + 1];
} Reader;

/* Has a scan in this direction still to meet the key after it gets to the place? */
static ALWAYS_INLINE bool
lies_ahead(const B3Key *key, const B3Place *place, bool backward)
{
	return b3_precedes(key, place) == backward;
}

/* From a link in an inner page, goes down to the scan's start, or else to the nearest leaf. */
static ALWAYS_INLINE PoolStatus
descend(Reader *reader, bool seeking, const Page **at, uint32_t parent, Link link, bool backward)
{
	Search search = search_for(&reader->tree, reader->start);
	const Page *page = *at;
	Turn *turn = &reader->turns[reader->turn_count];

	for (int level = page->level; level > 0; level--)
	{
		while (link_is_node(link))
		{
			uint32_t right;

			if (!start_side(search, seeking, page, 1, parent, link, backward, &right) ||
				UNLIKELY(turn == &reader->turns[MAX_TURNS]))
				return bad_link(search.tree, page);
			*turn = (Turn){page, link};
			turn += comes_back(right, backward);
			parent = link;
			link = inner_step(page, link, right);
		}
		page = page_at(search.tree, link, level - 1);
		if (page == NULL)
			return pool_failure(search.tree->pool);
		parent = BEFORE_NODES;
		link = atomic_load_explicit(&page->root, memory_order_acquire);
	}
	reader->turn_count = (uint32_t) (turn - reader->turns);
	*at = page;
	return POOL_OK;
}

/* Copies an entry, if there is room for its body. */
static ALWAYS_INLINE bool
copy_entry(Reader *reader, const B3Key *key, B3Key *copy)
{
	B3Batch *batch = reader->batch;
	uint32_t size = b3_body_size(key->body);

	batch->more = reader->body_used + size > batch->body_room;
	if (batch->more)
		return false;
	*copy = b3_key_copy(key, batch->bodies + reader->body_used);
	reader->body_used += size;
	return true;
}

/* "repeats" is set if we know that the batch's last entry has the very same key. */
static ALWAYS_INLINE bool
batch_add(Reader *reader, const B3Key *key, bool repeats)
{
	B3Batch *batch = reader->batch;
	B3Key *copy = &batch->keys[batch->count];

	batch->more = batch->count == batch->limit;
	if (batch->more)
		return false;
	if (repeats || (key->body != NULL && batch->count > 0 && keys_are_identical(key, copy - 1)))
		*copy = (B3Key){key->prefix, key->tail, copy[-1].body};
	else if (!copy_entry(reader, key, copy))
		return false;
	batch->count++;
	return true;
}

/* Will all rows of the entry's key lie before the end of the range? */
static ALWAYS_INLINE bool
takes_whole_key(const B3Key *key, int order, const B3Place *stop, bool backward)
{
	if (order != 0)
		return true;
	return backward ? stop->key.tail <= b3_tail(b3_flag(key), B3_FIRST_ROW)
					: stop->key.tail >= b3_tail(b3_flag(key), B3_LAST_ROW);
}

/* A repeated key is compared with the end of the range, and copied, only once. */
static ALWAYS_INLINE PoolStatus
read_leaf(Reader *reader, bool seeking, const Page *leaf, bool backward)
{
	const B3Place *stop = reader->stop;
	B3Batch *batch = reader->batch;
	uint32_t last_key = NO_KEY;
	int order = 0;
	LeafCursor cursor;
	const B3Key *key;

	if (!cursor_begin(&cursor, &reader->tree, leaf, seeking ? reader->start : NULL, backward))
		return bad_link(&reader->tree, leaf);
	for (; (key = cursor_next(&cursor, backward)) != NULL; last_key = cursor.key)
	{
		bool repeats = cursor.key == last_key && last_key != NO_KEY;

		if (!repeats)
			order = b3_order(key, stop);
		if ((order != 0 ? order < 0 : key->tail < stop->key.tail) == backward)
			batch->has_beyond = batch->wants_beyond && copy_entry(reader, key, &batch->beyond);
		else if (batch_add(reader, key, repeats))
		{
			B3Key *next = &batch->keys[batch->count];

			if (repeats && takes_whole_key(key, order, stop, backward))
				batch->count += cursor_take_repeats(&cursor, backward, next - 1, next,
													batch->limit - batch->count);
			continue;
		}
		reader->finished = true;
		return POOL_OK;
	}
	return cursor.is_damaged ? bad_link(&reader->tree, leaf) : POOL_OK;
}

/* Kept apart from the first leaf, in which most scans end. */
static __attribute__((noinline)) PoolStatus
read_further_leaves(Reader *reader, bool backward)
{
	const Tree *tree = &reader->tree;

	for (uint64_t seen = 0; !reader->finished && reader->turn_count > 0; seen += tree->page_size)
	{
		Turn turn = reader->turns[--reader->turn_count];
		uint64_t word;
		B3Key key;

		/* Only damage can lead to more leaves than the pool has room for. */
		if (seen > tree->pool->mapped ||
			!node_read(tree, turn.page, 1, BEFORE_NODES, turn.offset, &key, &word))
			return bad_link(tree, turn.page);
		if (!reader->batch->wants_beyond && lies_ahead(&key, reader->stop, backward))
			break;
		POOL_TRY(descend(reader, false, &turn.page, turn.offset,
						 inner_step(turn.page, turn.offset, -(uint32_t) !backward), backward));
		POOL_TRY(read_leaf(reader, false, turn.page, backward));
	}
	return POOL_OK;
}

static ALWAYS_INLINE PoolStatus
read_range(Reader *reader, bool backward)
{
	Link link;
	const Page *page = root_page(&reader->tree, &link);

	if (page == NULL)
		return pool_failure(reader->tree.pool);
	link = atomic_load_explicit(&page->root, memory_order_acquire);
	POOL_TRY(descend(reader, true, &page, BEFORE_NODES, link, backward));
	POOL_TRY(read_leaf(reader, true, page, backward));
	return reader->finished ? POOL_OK : read_further_leaves(reader, backward);
}

PoolStatus
b3tree_read(const PoolIndex *index, const B3Place *lower, const B3Place *upper, bool backward,
			B3Batch *batch)
{
	Reader reader;

	CORE_ASSERT(pool_is_entered(index->pool));
	reader.tree = tree_of(index);
	reader.start = backward ? upper : lower;
	reader.stop = backward ? lower : upper;
	reader.batch = batch;
	reader.body_used = 0;
	reader.turn_count = 0;
	reader.finished = false;
	batch->count = 0;
	batch->more = batch->has_beyond = false;
	return backward ? read_range(&reader, true) : read_range(&reader, false);
}
