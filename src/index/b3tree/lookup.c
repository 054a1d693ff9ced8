/*
 * Looks up a group of prefixes together; see index/lookup.h.
 *
 * All searches take each step before any takes the next, and no step branches on a key.  A search
 * that has arrived stands still until the others have too.
 */
#include "index/b3tree/leaf.h"

typedef struct Probe
{
	const Page *page;
	uint64_t prefix;
	Link link;      /* in an inner page: what to follow next */
	bool is_unsure; /* its entries may lie in more than one leaf */

	/* In the leaf's run: the first key with the prefix is one of those from "first" to "left" on.
	 */
	uint32_t first;
	uint32_t left;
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
 * entries of its flag.  Any other may have some on each side.
 */
static __attribute__((noinline)) uint32_t
side_of_tie(const Group *group, Probe *probe, const Node *separator)
{
	uint64_t word = atomic_load_explicit(&separator->word, memory_order_acquire);
	bool precedes = word >> NODE_TAIL_SHIFT == group->least_tail && !(word & NODE_HAS_BODY);

	probe->is_unsure |= !precedes;
	return -(uint32_t) precedes;
}

/* Moves each probe past one separator.  Returns false if all had already reached a link to a page.
 */
static ALWAYS_INLINE bool
step_in_inner_pages(Group *group)
{
	uint32_t span = group->tree.page_size - (uint32_t) (sizeof(Page) + sizeof(InnerNode));
	uint32_t has_moved = 0;

	for (Probe *probe = group->probes; probe < group->probes + group->count; probe++)
	{
		Link link = probe->link;
		uint32_t moves = -(uint32_t) (link_is_node(link) & (link - sizeof(Page) <= span));

		/* A probe that stands still reads the page's header in place of a node. */
		uint32_t offset = link & moves;
		const Node *separator = node_at(probe->page, offset);
		uint32_t right = -(uint32_t) (separator->prefix < probe->prefix);

		if (UNLIKELY(separator->prefix == probe->prefix) && moves)
			right = side_of_tie(group, probe, separator);
		probe->link = choose_side(link, inner_step(probe->page, offset, right), moves);
		has_moved |= moves;
	}
	return has_moved != 0;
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
	for (int steps = 0; steps < B3_MAX_KEYS && step_in_inner_pages(group); steps++)
		continue;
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
		__builtin_prefetch(probe->prefixes + (size_t) (probe->left / 2) * probe->width);
		__builtin_prefetch(run->page + CACHE_LINE);
		leaf_prefetch_nodes(leaf, run->head.end, page_used(&group->tree, leaf));
	}
	return POOL_OK;
}

static ALWAYS_INLINE bool
key_precedes(const Probe *probe, uint32_t key)
{
	uint64_t word;

	memcpy(&word, probe->prefixes + (size_t) key * probe->width, sizeof(word));
	return (word & run_byte_masks[probe->width]) < probe->distance;
}

/* run_find_prefix() for all probes.  It leaves each one's key in "first". */
static void
search_runs(Group *group)
{
	Probe *end = group->probes + group->count;
	uint32_t halves;

	do
	{
		halves = 0;
		for (Probe *probe = group->probes; probe < end; probe++)
		{
			uint32_t half = probe->left / 2;

			probe->first += half & -(uint32_t) key_precedes(probe, probe->first + half);
			probe->left -= half;
			halves |= probe->left / 2;
			__builtin_prefetch(probe->prefixes +
							   (size_t) (probe->first + probe->left / 2) * probe->width);
		}
	} while (halves != 0);
	for (Probe *probe = group->probes; probe < end; probe++)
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
		group.probes[i].is_unsure = false;
	}
	for (int level = root->level; level > 0; level--)
		POOL_TRY(descend_one_level(&group, level));
	POOL_TRY(open_leaves(&group));
	search_runs(&group);
	collect_rows(&group, lookups);
	return POOL_OK;
}
