/*
 * Packs a full leaf anew, without its dead entries, and splits it if that frees too little.
 */
#include "index/b3tree/repack.h"

#include "index/b3tree/leaf.h"
#include "index/b3tree/packing.h"

/* A leaf stays whole if this leaves room for enough nodes to pay for the next packing. */
#define WHOLE_PERCENT 75

/* So many keys added in a row, each right after the last, count as ascending. */
#define TREND_LENGTH 3

/* Is the new key to follow the leaf's latest nodes, each of which followed the one before? */
static bool
keys_ascend(const Tree *tree, const Page *leaf, uint32_t parent)
{
	NodeWalk walk = nodes_begin(tree, leaf, run_head(leaf)->end);
	uint32_t follower = 0;
	uint32_t streak = 0;
	uint32_t last = 0;

	while (parent != 0 && nodes_next(tree, leaf, 0, &walk))
	{
		streak = walk.offset == follower ? streak + 1 : 1;
		follower = leaf_child(walk.word, true);
		last = walk.offset;
	}
	return last == parent && streak >= TREND_LENGTH;
}

/* Returns the key's position. */
static uint32_t
entries_insert(const Tree *tree, Entries *entries, const B3Key *key)
{
	B3Place place = b3_place_before(tree->shape, key);
	uint32_t low = 0;

	for (uint32_t high = entries->count; low < high;)
	{
		uint32_t middle = (low + high) / 2;

		if (b3_precedes(&entries->keys[middle], &place))
			low = middle + 1;
		else
			high = middle;
	}
	memmove(&entries->keys[low + 1], &entries->keys[low], (entries->count++ - low) * sizeof(B3Key));
	entries->keys[low] = *key;
	return low;
}

/* The most entries from the start that weigh no more than a limit.  At least one, and not all. */
static uint32_t
count_within(const Entries *entries, uint32_t limit)
{
	uint32_t count = 1;
	Packing packing;

	packing_measure(&packing, entries->is_plain, entries->keys, 1);
	for (; count < entries->count - 1; count++)
	{
		packing_add(&packing, &entries->keys[count]);
		if (packing_weight(&packing) > limit)
			break;
	}
	return count;
}

static bool
halves_fit(const Tree *tree, const Entries *entries, uint32_t cut, uint32_t limit,
		   Packing halves[2])
{
	packing_measure(&halves[0], entries->is_plain, entries->keys, cut);
	packing_measure(&halves[1], entries->is_plain, entries->keys + cut, entries->count - cut);
	return packing_weight(&halves[0]) <= limit && packing_weight(&halves[1]) <= limit;
}

/*
 * How many entries go to the left leaf, which they always fit.  Ascending keys never return to
 * that, so they leave it full.
 */
static uint32_t
choose_cut(const Tree *tree, const Entries *entries, uint32_t weight, uint32_t trend,
		   Packing halves[2])
{
	uint32_t whole_limit = tree->page_size * WHOLE_PERCENT / 100;
	uint32_t cut = entries->count / 2;

	if (trend != NO_TREND && trend >= cut)
	{
		uint32_t late = trend + 1 < entries->count ? trend + 1 : trend;

		if (halves_fit(tree, entries, late, tree->page_size, halves))
			return late;
	}
	if (halves_fit(tree, entries, cut, whole_limit, halves))
		return cut;
	cut = count_within(entries, weight / 2 < whole_limit ? weight / 2 : whole_limit);
	halves_fit(tree, entries, cut, 0, halves);
	return cut;
}

/*
 * The nodes may differ from the run in bytes that its template held, so that the right half takes
 * more than a page once it is packed with them.  Then it stays as it is, in a copy of the old leaf
 * in which the left half is dead.  Each such split leaves fewer entries, so inserts get through.
 */
static PoolStatus
copy_right_half(Change *change, const Page *leaf, uint32_t left_count, Link *written)
{
	const Tree *tree = change->tree;
	uint32_t used = page_used(tree, leaf);
	uint64_t room[B3_MAX_PAGE_SIZE / sizeof(uint64_t)];
	LeafCursor cursor;
	Page *page;

	if (used == 0 || !cursor_begin(&cursor, tree, leaf, NULL, false))
		return bad_link(tree, leaf);
	memcpy(room, leaf, tree->page_size);
	for (; left_count > 0 && cursor_next(&cursor, false) != NULL; left_count--)
		leaf_set_dead((Page *) room, cursor.slot);
	POOL_TRY(change_allocate(change, BLOCK_ADDS, written));
	page = pool_at(tree->pool, link_offset(*written), tree->page_size);
	memcpy(&page->root, &((Page *) room)->root, used - sizeof(PoolBlock));
	pool_flush(tree->pool, page, used);
	return POOL_OK;
}

static PoolStatus
write_packed(Change *change, BlockPurpose purpose, const Packing *packing, const B3Key *keys,
			 Link *written)
{
	POOL_TRY(change_allocate(change, purpose, written));
	return packing_write(change->tree, link_offset(*written), packing, keys);
}

PoolStatus
leaf_repack(Change *change, const Page *leaf, const B3Key *key, uint32_t parent,
			Replacement *replacement, bool *has_key)
{
	const Tree *tree = change->tree;
	Packing halves[2];
	Entries entries;
	const B3Key *keys = entries.keys;
	uint32_t position;
	uint32_t weight;
	uint32_t cut;

	*has_key = true;
	POOL_TRY(leaf_gather(tree, leaf, &entries));
	position = entries_insert(tree, &entries, key);
	packing_measure(&halves[0], entries.is_plain, keys, entries.count);
	weight = packing_weight(&halves[0]);
	replacement->count =
		entries.count == 1 || weight <= tree->page_size * WHOLE_PERCENT / 100 ? 1 : 2;
	if (replacement->count == 1)
		return write_packed(change, BLOCK_REPLACES, &halves[0], keys, &replacement->links[0]);

	cut = choose_cut(tree, &entries, weight, keys_ascend(tree, leaf, parent) ? position : NO_TREND,
					 halves);
	replacement->separator = separator_between(&keys[cut - 1], &keys[cut]);
	replacement->separator = b3_key_copy(&replacement->separator, change->separator_body);
	if (packing_weight(&halves[1]) <= tree->page_size)
		POOL_TRY(write_packed(change, BLOCK_ADDS, &halves[1], keys + cut, &replacement->links[1]));
	else
	{
		*has_key = position < cut;
		POOL_TRY(copy_right_half(change, leaf, cut - *has_key, &replacement->links[1]));
	}
	return write_packed(change, BLOCK_ADDS, &halves[0], keys, &replacement->links[0]);
}
