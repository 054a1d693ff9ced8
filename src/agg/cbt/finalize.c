/*
 * Reads the groups out of a tree, for the host's calls of cbt_read() and cbt_rewind().
 *
 * Nodes are emptied from left to right, each just before its groups are wanted.  An inner node is
 * spilled and replaced by its children.  A leaf is loaded into the batch and collapsed, and the
 * host reads its groups there, so they are not compressed again.  The leaf is then freed, unless
 * the host has called cbt_keep_groups().
 */
#include "agg/cbt/tree.h"

static void
drop_unread_node(Cbt *tree)
{
	CbtNode *node = *tree->unread;

	CORE_ASSERT(node->newest == 0);
	*tree->unread = node->next;
	cbt_free_node(tree, node);
}

static void
replace_by_children(Cbt *tree, CbtNode *node)
{
	CbtNode *last = node->children;

	cbt_spill_node(tree, node);
	while (last->next != NULL)
		last = last->next;
	last->next = node->next;
	node->next = node->children;
	drop_unread_node(tree);
}

/* Loads a leaf's first batch.  Returns false if the leaf is too large, and can be split. */
static bool
load_leaf(Cbt *tree, CbtNode *leaf, bool keeps)
{
	if (keeps)
		cbt_load_borrow(tree, leaf);
	else
		cbt_load_begin(tree, leaf);
	cbt_load_batch(tree, 0);
	tree->is_crowded = tree->load.remaining > 0 && leaf->low == leaf->high;
	if (!tree->is_crowded)
		cbt_collapse(tree);
	return tree->load.remaining == 0 || tree->is_crowded;
}

/* Loads the next leaf, which may turn out to be empty.  There must be a node left to read. */
static void
load_next_leaf(Cbt *tree)
{
	for (;;)
	{
		CbtNode *node = *tree->unread;
		double fill = cbt_node_fill(tree, node);

		if (node->children != NULL)
			replace_by_children(tree, node);
		else if (load_leaf(tree, node, tree->keeps_groups))
		{
			if (tree->keeps_groups)
				tree->unread = &node->next;
			else
				drop_unread_node(tree);
			return;
		}
		else if (tree->keeps_groups)
			cbt_slow_split(tree, node);
		else
			cbt_split_loaded(tree, node, fill);
	}
}

/*
 * A leaf is crowded if the records of its one hash outgrow the batch.  Those with the key of the
 * first record go to the host a batch at a time.  Any others go to tree->leftovers, which is read
 * next as a leaf of its own.
 */
static void
read_crowded(Cbt *tree, CbtGroup *group, bool begins)
{
	const CbtHost *host = tree->host;
	CbtSorted *others = &tree->sorted;

	CORE_ASSERT(tree->batch_low == tree->batch_high);
	host->poll(host->context);
	if (!begins)
		cbt_load_batch(tree, 1);
	*group = (CbtGroup){
		.records = others->spare, .leader = 0, .begins = begins, .ends = tree->load.remaining == 0};
	others->count = 0;
	for (uint32_t record = begins ? 0 : 1; record < tree->batch.count; record++)
	{
		if (record == 0 || host->same_key == NULL || host->same_key(host->context, 0, record))
			others->spare[group->count++] = record;
		else
		{
			others->hashes[others->count] = tree->batch_low;
			others->records[others->count++] = record;
		}
	}
	tree->leftovers.low = tree->leftovers.high = tree->batch_low;
	cbt_buffer_append(tree, &tree->leftovers, 0, others->count);
	others->count = 0;
	tree->is_crowded = !group->ends;
}

static inline void
read_sorted(Cbt *tree, CbtGroup *group)
{
	const CbtSorted *sorted = &tree->sorted;
	bool is_series = tree->host->merge != NULL;
	uint32_t from = tree->read_position;
	uint32_t to = is_series ? sorted->count : from + 1;

	while (to < sorted->count && !sorted->begins_group[to])
		to++;
	*group = (CbtGroup){.records = sorted->records + from,
						.count = to - from,
						.following = sorted->count - to,
						.leader = sorted->records[from],
						.begins = true,
						.ends = true,
						.is_series = is_series};
	tree->read_position = to;
}

/* If the root has never been emptied, its groups stay in the batch and are read from there. */
static void
begin_reading(Cbt *tree)
{
	tree->unread = &tree->top;
	cbt_collapse(tree);
	if (tree->top == NULL)
		return;
	cbt_charge_rival(tree);
	cbt_spill_batch(tree, tree->top);
}

/* Not inlined, so that cbt_read() is short where the batch holds the next group already. */
static __attribute__((noinline)) bool
read_next_batch(Cbt *tree, CbtGroup *group)
{
	if (tree->is_crowded)
	{
		read_crowded(tree, group, false);
		return true;
	}
	if (tree->unread == NULL)
		begin_reading(tree);
	while (tree->read_position == tree->sorted.count && !tree->is_crowded)
	{
		if (*tree->unread == NULL && tree->leftovers.newest == 0)
			return false;
		tree->read_position = tree->sorted.count = 0;
		if (tree->leftovers.newest != 0)
			load_leaf(tree, &tree->leftovers, false);
		else
			load_next_leaf(tree);
	}
	if (tree->is_crowded)
		read_crowded(tree, group, true);
	else
		read_sorted(tree, group);
	return true;
}

bool
cbt_read(Cbt *tree, CbtGroup *group)
{
	if (tree->read_position == tree->sorted.count)
		return read_next_batch(tree, group);
	read_sorted(tree, group);
	return true;
}

void
cbt_keep_groups(Cbt *tree)
{
	CORE_ASSERT(tree->unread == NULL);
	tree->keeps_groups = true;
}

bool
cbt_rewind(Cbt *tree)
{
	/* Only reading frees leftovers, so a host that rewound among them often would pile them up. */
	if (!tree->keeps_groups || tree->leftovers.newest != 0 ||
		(tree->is_crowded && !tree->load.borrows))
		return false;
	if (tree->unread == NULL)
		return true;
	tree->unread = &tree->top;
	tree->read_position = 0;
	tree->is_crowded = false;
	if (tree->top == NULL)
		return true;

	/* After this each leaf holds its groups only once, so every later pass has less to load. */
	if (tree->host->merge != NULL)
		cbt_compact(tree);
	tree->sorted.count = 0;
	return true;
}
