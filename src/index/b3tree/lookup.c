/*
 * Looks up a group of prefixes together; see index/lookup.h.
 *
 * All searches take each step before any takes the next, and no step branches on a key.  A search
 * that has arrived stands still until the others have too.
 */
#include "index/b3tree/leaf.h"

/* Among evenly spread keys, a guess at a key's place in its leaf is seldom off by more. */
#define GUESS_MARGIN 8

typedef struct Probe
{
	const Page *page;
	uint64_t prefix;
	uint64_t ceiling; /* the least separator above the prefix in the leaf's parent, if any */
	Link link;        /* in an inner page: what to follow next */
	bool is_unsure;   /* its entries may lie in more than one leaf */

	/* In the leaf's run, the first key that is not below the prefix is "first" to "left" later. */
	uint32_t first;
	uint32_t left;
	uint32_t guess;
	uint32_t width;
	uint64_t distance;
	const char *prefixes;
} Probe;

typedef struct Group
{
	Tree tree;
	uint64_t least_tail; /* of those with the wanted flag */
	uint32_t count;
	Probe probes[LOOKUP_GROUP];
	Run runs[LOOKUP_GROUP];
} Group;

static inline bool
has_wanted_flag(const Group *group, uint64_t tail)
{
	return (tail ^ group->least_tail) >> ROW_BITS == 0;
}

/*
 * For a separator that has the probe's prefix.  Only one with neither row nor body precedes all
 * entries of its flag.  Any other may have some on each side.  A probe that stands still may come
 * here with the page's header.
 */
static __attribute__((noinline)) uint32_t
side_of_tie(const Group *group, Probe *probe, const Node *separator)
{
	uint64_t word = atomic_load_explicit(&separator->word, memory_order_acquire);
	bool precedes = word >> NODE_TAIL_SHIFT == group->least_tail && !(word & NODE_HAS_BODY);

	probe->is_unsure |= !precedes && separator != node_at(probe->page, 0);
	return -(uint32_t) precedes;
}

/*
 * All ones if a link leads to a node within the page.  The rotation makes a misaligned one huge.  A
 * comparison's result is not used, since GCC puts that in a part of a register whose rest comes
 * from the probe before, and each probe then waits for the last.
 */
static ALWAYS_INLINE uint32_t
node_mask(Link link, uint32_t page_size)
{
	uint32_t from_first = link - (uint32_t) sizeof(Page);
	uint32_t word = from_first >> 3 | from_first << 29;
	uint32_t last_word = (page_size - (uint32_t) (sizeof(Page) + sizeof(InnerNode))) >> 3;

	return (uint32_t) (((uint64_t) word - last_word - 1) >> 32);
}

/*
 * Moves each probe past one separator.  Returns false once all have reached a link to a page.  Only
 * the pages just above the leaves are too many to stay in the cache.
 */
static ALWAYS_INLINE bool
step_in_inner_pages(Group *group, bool is_above_leaves)
{
	uint32_t page_size = group->tree.page_size;
	Probe *end = group->probes + group->count;
	Link all_links = 1;

	for (Probe *probe = group->probes; probe < end; probe++)
	{
		Link link = probe->link;
		uint32_t moves = node_mask(link, page_size);

		/* A probe that stands still reads the page's header in place of a node. */
		uint32_t offset = link & moves;
		const Node *separator = node_at(probe->page, offset);
		uint64_t prefix = separator->prefix;
		uint32_t right = -(uint32_t) (prefix < probe->prefix);

		if (UNLIKELY(prefix == probe->prefix))
			right = side_of_tie(group, probe, separator);
		if (is_above_leaves)
			probe->ceiling ^= (probe->ceiling ^ prefix) & (uint64_t) (int32_t) (moves & ~right);
		probe->link = choose_side(link, inner_step(probe->page, offset, right), moves);
		all_links &= probe->link;
		if (is_above_leaves)
			__builtin_prefetch(
				node_at(probe->page, probe->link & node_mask(probe->link, page_size)));
	}
	return !link_is_page(all_links);
}

/* Takes all probes from pages of one level to those below. */
static PoolStatus
descend_one_level(Group *group, int level)
{
	const Tree *tree = &group->tree;
	Probe *end = group->probes + group->count;

	for (Probe *probe = group->probes; probe < end; probe++)
	{
		if (UNLIKELY(probe->page->level != level))
			return page_damaged(tree, probe->page, "is at the wrong level");
		probe->link = atomic_load_explicit(&probe->page->root, memory_order_acquire);
	}

	/* Only damage can make a search take as many steps as a page has nodes. */
	for (int steps = 0; steps < B3_MAX_KEYS; steps++)
		if (!(level == 1 ? step_in_inner_pages(group, true) : step_in_inner_pages(group, false)))
			break;
	for (Probe *probe = group->probes; probe < end; probe++)
	{
		if (UNLIKELY(!link_is_page(probe->link)))
			return bad_link(tree, probe->page);
		probe->page = pool_at(tree->pool, link_offset(probe->link), tree->page_size);
		if (UNLIKELY(probe->page == NULL))
			return pool_failure(tree->pool);
		__builtin_prefetch(probe->page);
	}
	return POOL_OK;
}

/* Where the key would be if the run's were evenly spread up to the ceiling, or else the middle. */
static ALWAYS_INLINE uint32_t
guess_key(const Probe *probe, const RunHead *head)
{
	uint64_t step = (probe->ceiling - head->prefix_base) / (head->key_count + 1U) + 1;

	if (UNLIKELY(probe->ceiling <= probe->prefix || probe->left == 0))
		return probe->left / 2;
	return probe->distance / step < probe->left ? (uint32_t) (probe->distance / step)
												: probe->left - 1;
}

static ALWAYS_INLINE const char *
key_address(const Probe *probe, uint32_t key)
{
	return probe->prefixes + (size_t) key * probe->width;
}

static ALWAYS_INLINE uint32_t
below_guess(const Probe *probe)
{
	return probe->guess > GUESS_MARGIN ? probe->guess - GUESS_MARGIN : 0;
}

static ALWAYS_INLINE uint32_t
above_guess(const Probe *probe)
{
	return probe->guess + GUESS_MARGIN < probe->left ? probe->guess + GUESS_MARGIN : probe->left;
}

static PoolStatus
open_leaves(Group *group)
{
	for (uint32_t i = 0; i < group->count; i++)
	{
		Probe *probe = &group->probes[i];
		const Page *leaf = probe->page;
		Run *run = &group->runs[i];

		if (UNLIKELY(leaf->level != 0 || !run_open(&group->tree, leaf, run)))
			return bad_link(&group->tree, leaf);
		probe->first = 0;
		probe->left = probe->prefix > run->head.prefix_base ? run->head.key_count : 0;
		probe->width = run->head.prefix_width;
		probe->distance = probe->prefix - run->head.prefix_base;
		probe->prefixes = run->page + run->prefixes;
		probe->guess = guess_key(probe, &run->head);
		__builtin_prefetch(key_address(probe, below_guess(probe)));
		__builtin_prefetch(key_address(probe, probe->guess));
		__builtin_prefetch(key_address(probe, above_guess(probe)));
		__builtin_prefetch(run->page + run->tails + (size_t) probe->guess * run->head.tail_width);
		leaf_prefetch_nodes(leaf, run->head.end, page_used(&group->tree, leaf));
	}
	return POOL_OK;
}

static ALWAYS_INLINE bool
key_precedes(const Probe *probe, uint32_t key)
{
	uint64_t word;

	memcpy(&word, key_address(probe, key), sizeof(word));
	return (word & run_byte_masks[probe->width]) < probe->distance;
}

/* Keeps the keys around the guess, or else those on one side of them. */
static ALWAYS_INLINE void
narrow_by_guess(Probe *probe)
{
	uint32_t low = below_guess(probe);
	uint32_t high = above_guess(probe);
	uint32_t past_low = -(uint32_t) key_precedes(probe, low);
	uint32_t past_high = past_low & -(uint32_t) (key_precedes(probe, high) & (high < probe->left));
	uint32_t last = choose_side(choose_side(low, high, past_low), probe->left, past_high);

	probe->first = choose_side(low & past_low, high, past_high);
	probe->left = last - probe->first;
}

/* run_find_prefix() for all probes.  It leaves each one's key in "first". */
static void
search_runs(Group *group)
{
	Probe *searching[LOOKUP_GROUP];
	uint32_t count = group->count;

	for (uint32_t i = 0; i < count; i++)
		narrow_by_guess(searching[i] = &group->probes[i]);
	for (uint32_t kept; count > 0; count = kept)
	{
		kept = 0;
		for (uint32_t i = 0; i < count; i++)
		{
			Probe *probe = searching[kept] = searching[i];
			uint32_t half = probe->left / 2;

			probe->first += half & -(uint32_t) key_precedes(probe, probe->first + half);
			probe->left -= half;
			kept += probe->left > 1;
		}
	}
	for (Probe *probe = group->probes; probe < group->probes + group->count; probe++)
		probe->first += probe->left & key_precedes(probe, probe->first);
}

static ALWAYS_INLINE bool
run_has_prefix_at(const Run *run, uint32_t key, uint64_t prefix)
{
	return key < run->head.key_count && run_prefix(run, key) == prefix;
}

static ALWAYS_INLINE void
add_packed_rows(const Group *group, const Probe *probe, const Run *run, uint32_t entry,
				Lookup *lookup)
{
	if (!run_has_prefix_at(run, probe->first, probe->prefix))
		return;
	if (run->head.body_form != BODIES_NONE || entry >= run->head.count)
	{
		lookup->count = LOOKUP_UNSURE;
		return;
	}

	/* A plain run stores a repeated key for each of its entries. */
	for (RunPoint point = {entry, probe->first}; lookup->count != LOOKUP_UNSURE;)
	{
		RunPoint at = point_step(run, &point, false);
		uint64_t tail = run_tail(run, at.entry);

		if (has_wanted_flag(group, tail) && !run_is_dead(run, at.entry))
			lookup_add(lookup, tail & B3_LAST_ROW);
		if (point.entry == run->head.count || !run_has_prefix_at(run, point.key, probe->prefix))
			return;
	}
}

#define DAMAGED_NODE UINT32_MAX

/* The highest node of a subtree that has the prefix, or zero. */
static ALWAYS_INLINE uint32_t
find_node(const Group *group, const Probe *probe, uint32_t parent, uint32_t offset)
{
	while (offset != 0)
	{
		uint64_t prefix;

		if (UNLIKELY(offset <= parent || offset > group->tree.page_size - sizeof(Node)))
			return DAMAGED_NODE;
		prefix = node_at(probe->page, offset)->prefix;
		if (prefix == probe->prefix)
			break;
		parent = offset;
		offset = leaf_step(probe->page, offset, -(uint32_t) (prefix < probe->prefix));
	}
	return offset;
}

/* To put several nodes, or a node and packed entries, in order is left to an ordinary read. */
static ALWAYS_INLINE void
add_node(const Group *group, const Probe *probe, Lookup *lookup)
{
	uint32_t offset = find_node(group, probe, BEFORE_NODES, leaf_root(probe->page));
	uint64_t word;
	B3Key key;

	if (offset == 0)
		return;
	if (lookup->count != 0 || offset == DAMAGED_NODE ||
		!node_read(&group->tree, probe->page, 0, BEFORE_NODES, offset, &key, &word) ||
		key.body != NULL || find_node(group, probe, offset, leaf_child(word, false)) != 0 ||
		find_node(group, probe, offset, leaf_child(word, true)) != 0)
		lookup->count = LOOKUP_UNSURE;
	else if (has_wanted_flag(group, key.tail) && !(word & NODE_DEAD))
		lookup_add(lookup, b3_row(&key));
}

static void
collect_rows(const Group *group, Lookup *lookups)
{
	uint32_t entries[LOOKUP_GROUP];

	for (uint32_t i = 0; i < group->count; i++)
	{
		const Run *run = &group->runs[i];
		uint32_t key = group->probes[i].first;

		entries[i] = run_before_key(run, key).entry;
		__builtin_prefetch(run->page + run->tails + (size_t) entries[i] * run->head.tail_width);
		if (run->head.body_form == BODIES_ALIKE)
			__builtin_prefetch(run->page + run->bodies + (size_t) key * run->head.stride);
	}
	for (uint32_t i = 0; i < group->count; i++)
	{
		const Probe *probe = &group->probes[i];

		lookups[i].count = probe->is_unsure ? LOOKUP_UNSURE : 0;
		add_packed_rows(group, probe, &group->runs[i], entries[i], &lookups[i]);
		add_node(group, probe, &lookups[i]);
	}
}

PoolStatus
b3tree_look_up(const PoolIndex *index, const uint64_t *words, uint32_t count, bool flag,
			   Lookup *lookups)
{
	Group group;
	const Page *root;
	Link link;

	CORE_ASSERT(pool_is_entered(index->pool) && count <= LOOKUP_GROUP);
	group.tree = tree_of(index);
	group.least_tail = b3_tail(flag, 0);
	group.count = count;
	root = root_page(&group.tree, &link);
	if (root == NULL)
		return pool_failure(index->pool);
	for (uint32_t i = 0; i < count; i++)
	{
		group.probes[i].page = root;
		group.probes[i].prefix = words[i];
		group.probes[i].ceiling = 0;
		group.probes[i].is_unsure = false;
	}
	for (int level = root->level; level > 0; level--)
		POOL_TRY(descend_one_level(&group, level));
	POOL_TRY(open_leaves(&group));
	search_runs(&group);
	collect_rows(&group, lookups);
	return POOL_OK;
}
