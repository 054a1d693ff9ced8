/*
 * Empties full buffers down the tree.  This is the paper's Algorithm 1, with its spills, slow
 * splits and fast splits.
 *
 * cbt_append() calls cbt_empty_root() when the batch is full.  finalize.c and compact.c call the
 * single steps.
 */
#include "agg/cbt/tree.h"

/*
 * A node is full when its buffer holds this fraction of a batch.  It can then take one more spill
 * from its parent, and still be loaded all at once.
 */
#define FULL 0.75
/* What a leaf is meant to hold in the end, where its size can be foreseen. */
#define PLANNED_FILL 0.6
/* Merging pays if it leaves no more than this part of a leaf's records. */
#define PAYING_SHRINKAGE 0.6
/* While it does not pay, one split in so many is slow, to see whether that has changed. */
#define PROBE_INTERVAL 16
/* A leaf with more lists than this many times the fanout has too little of each to read cheaply. */
#define LISTS_PER_FANOUT 2

static CbtNode *
new_node(Cbt *tree, uint64_t low, uint64_t high)
{
	CbtNode *node = tree->host->allocate(tree->host->context, NULL, sizeof(CbtNode));

	*node = (CbtNode){.low = low, .high = high};
	tree->nodes++;
	return node;
}

void
cbt_free_node(Cbt *tree, CbtNode *node)
{
	tree->host->release(tree->host->context, node);
	tree->nodes--;
}

/* Gives the hashes from "low" on to a new, empty sibling. */
static CbtNode *
split_at(Cbt *tree, CbtNode *node, uint64_t low)
{
	CbtNode *sibling = new_node(tree, low, node->high);

	CORE_ASSERT(node->low < low && low <= node->high);
	sibling->next = node->next;
	node->next = sibling;
	node->high = low - 1;
	return sibling;
}

/*
 * Returns the size of a node's buffer in batches, by its records or its bodies, whichever is more.
 */
double
cbt_node_fill(const Cbt *tree, const CbtNode *node)
{
	double by_records = (double) node->records / tree->limits.batch_records;
	double by_bodies = (double) node->body_bytes / (double) tree->limits.batch_bodies;

	return by_records > by_bodies ? by_records : by_bodies;
}

/* Divides an empty leaf evenly, into enough leaves for so many batches of records. */
static void
divide(Cbt *tree, CbtNode *leaf, double fill)
{
	double wanted = fill / PLANNED_FILL + 1;
	uint32_t pieces = wanted < tree->limits.fanout ? (uint32_t) wanted : tree->limits.fanout;
	uint64_t step = (leaf->high - leaf->low) / pieces;

	CORE_ASSERT(leaf->newest == 0 && leaf->children == NULL);
	for (; pieces > 1 && leaf->high - leaf->low > step; pieces--)
		leaf = split_at(tree, leaf, leaf->low + step + 1);
}

/*
 * Splitting a leaf's range never divides the records of one hash.  So a hash that fills a quarter
 * of the sorted batch, around its middle, gets a leaf of its own, which is never split again.
 */
static void
isolate_common_hash(Cbt *tree, CbtNode *leaf)
{
	const uint64_t *middle = tree->sorted.hashes + tree->sorted.count / 2;
	uint32_t quarter = tree->sorted.count / 4;

	if (tree->sorted.count == 0 || (*(middle - quarter) != *middle && middle[quarter] != *middle))
		return;
	while (leaf->high < *middle)
		leaf = leaf->next;
	if (leaf->low < *middle)
		leaf = split_at(tree, leaf, *middle);
	if (leaf->high > *middle)
		split_at(tree, leaf, *middle + 1);
}

/* Appends the sorted batch to the buffers of a node and its later siblings. */
void
cbt_spill_batch(Cbt *tree, CbtNode *first)
{
	const CbtSorted *sorted = &tree->sorted;
	uint32_t from = 0;

	for (CbtNode *node = first; from < sorted->count; node = node->next)
	{
		uint32_t to = from;

		CORE_ASSERT(node->next == NULL || node->next->low == node->high + 1);
		while (to < sorted->count && sorted->hashes[to] <= node->high)
			to++;
		cbt_buffer_append(tree, node, from, to);
		from = to;
	}
	tree->sorted.count = 0;
	cbt_truncate_batch(tree, 0);
}

static void
spill_load(Cbt *tree, CbtNode *first)
{
	while (tree->load.remaining > 0)
	{
		cbt_load_batch(tree, 0);
		cbt_collapse(tree);
		cbt_spill_batch(tree, first);
	}
}

void
cbt_spill_node(Cbt *tree, CbtNode *node)
{
	cbt_load_begin(tree, node);
	spill_load(tree, node->children);
}

/* Finishes a slow split, once the first batch of a leaf with this fill is loaded and collapsed. */
void
cbt_split_loaded(Cbt *tree, CbtNode *leaf, double fill)
{
	/* If the leaf did not fit the batch it must be divided, whatever a fast split estimated. */
	if (tree->load.remaining > 0 && fill < 1)
		fill = 1;
	if (fill > FULL / 2)
	{
		divide(tree, leaf, fill > PLANNED_FILL ? fill : PLANNED_FILL);
		isolate_common_hash(tree, leaf);
	}
	cbt_spill_batch(tree, leaf);
	spill_load(tree, leaf);
	tree->counts.slow_splits++;
}

/* Merges the leaf's lists, and splits it unless that has made it small. */
void
cbt_slow_split(Cbt *tree, CbtNode *leaf)
{
	double fill = cbt_node_fill(tree, leaf);

	cbt_load_begin(tree, leaf);
	cbt_load_batch(tree, 0);
	cbt_collapse(tree);
	if (tree->load.remaining == 0 && tree->batch.count > 0)
	{
		double shrinkage = (double) tree->sorted.count / tree->batch.count;

		tree->merging_pays = shrinkage <= PAYING_SHRINKAGE;
		fill *= shrinkage;
	}
	cbt_split_loaded(tree, leaf, fill);
}

/*
 * Halves a leaf without reading or writing a record.  Both halves keep the same chain of fragments,
 * and each will skip the other's records when it is loaded.
 */
static void
fast_split(Cbt *tree, CbtNode *leaf)
{
	CbtNode *sibling = split_at(tree, leaf, leaf->low + (leaf->high - leaf->low) / 2 + 1);

	leaf->records /= 2;
	leaf->body_bytes /= 2;
	sibling->newest = leaf->newest;
	sibling->records = leaf->records;
	sibling->body_bytes = leaf->body_bytes;
	sibling->lists = leaf->lists;
	tree->counts.fast_splits++;
}

static void
split_leaf(Cbt *tree, CbtNode *leaf)
{
	uint64_t splits = tree->counts.slow_splits + tree->counts.fast_splits;

	if (leaf->low == leaf->high || tree->nodes >= tree->limits.nodes)
		return;
	if (tree->merging_pays || splits % PROBE_INTERVAL == 0 ||
		leaf->lists > LISTS_PER_FANOUT * tree->limits.fanout)
		cbt_slow_split(tree, leaf);
	else
		fast_split(tree, leaf);
}

static uint32_t
count_siblings(const CbtNode *node)
{
	uint32_t count = 0;

	for (; node != NULL; node = node->next)
		count++;
	return count;
}

/* Halves an empty inner node until no part has too many children. */
void
cbt_split_inner(Cbt *tree, CbtNode *node)
{
	uint32_t count = count_siblings(node->children);
	CbtNode *last = node->children;
	CbtNode *sibling;

	CORE_ASSERT(node->newest == 0);
	if (last == NULL || count <= tree->limits.fanout)
		return;
	for (uint32_t i = 1; i < count / 2 && last->next != NULL; i++)
		last = last->next;
	sibling = split_at(tree, node, last->high + 1);
	sibling->children = last->next;
	last->next = NULL;
	cbt_split_inner(tree, sibling);
	cbt_split_inner(tree, node);
}

static void
empty_full_nodes(Cbt *tree, CbtNode *first)
{
	for (CbtNode *node = first, *next; node != NULL; node = next)
	{
		next = node->next;
		if (cbt_node_fill(tree, node) < FULL)
			continue;
		if (node->children == NULL)
		{
			split_leaf(tree, node);
			continue;
		}
		cbt_spill_node(tree, node);
		empty_full_nodes(tree, node->children);
		cbt_split_inner(tree, node);
	}
}

/*
 * Makes the first leaves, as many as the host's estimate of the records needs.  If merging shrank
 * the first batch a lot, there may be few groups after all, and we start with one leaf.
 */
static void
split_root(Cbt *tree)
{
	tree->top = new_node(tree, tree->root_low, tree->root_high);
	tree->counts.height++;
	if (tree->sorted.count > PAYING_SHRINKAGE * tree->batch.count)
		divide(tree, tree->top, tree->shape.expected_records / tree->batch.count);
}

/* Makes room in the batch, which is the root's buffer, by spilling it to the root's children. */
void
cbt_empty_root(Cbt *tree)
{
	cbt_reserve_records(tree, tree->limits.batch_records);
	cbt_collapse(tree);
	if (tree->top == NULL)
		split_root(tree);
	cbt_charge_rival(tree);
	cbt_spill_batch(tree, tree->top);
	empty_full_nodes(tree, tree->top);
	cbt_compact_if_short_of_memory(tree);
	if (count_siblings(tree->top) > tree->limits.fanout)
	{
		CbtNode *inner = new_node(tree, tree->root_low, tree->root_high);

		inner->children = tree->top;
		tree->top = inner;
		tree->counts.height++;
		cbt_split_inner(tree, inner);
	}
	tree->batch_low = tree->root_low;
	tree->batch_high = tree->root_high;
}
