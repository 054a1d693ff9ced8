/*
 * Reads the groups.  Nodes are emptied from left to right, each just before its groups are wanted,
 * and a merged leaf goes to the reader without being compressed again.
 */
#include "agg/cbt/tree.h"

static void
drop_first_node(Cbt *tree)
{
	CbtNode *node = tree->top;

	tree->top = node->next;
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
	drop_first_node(tree);
}

/* Puts the next leaf in the batch, or the first part of a crowded one.  False if none is left. */
static bool
load_next_leaf(Cbt *tree)
{
	while (tree->top != NULL)
	{
		CbtNode *node = tree->top;
		double fill = cbt_node_fill(tree, node);

		if (node->children != NULL)
		{
			replace_by_children(tree, node);
			continue;
		}
		cbt_load_begin(tree, node);
		cbt_load_batch(tree, 0);
		if (tree->load.remaining > 0 && node->low == node->high)
		{
			tree->crowded = node;
			return true;
		}
		cbt_collapse(tree, tree->load.remaining > 0);
		if (tree->load.remaining > 0)
		{
			cbt_split_loaded(tree, node, fill);
			continue;
		}
		drop_first_node(tree);
		if (tree->sorted.count > 0)
			return true;
	}
	return false;
}

/*
 * A leaf is crowded if the records of its one hash outgrow the batch.  Those with the key of the
 * first go to the reader a batch at a time.  Any others go back into the leaf, for another pass.
 */
static void
read_crowded(Cbt *tree, CbtGroup *group, bool begins)
{
	const CbtHost *host = tree->host;
	CbtSorted *others = &tree->sorted;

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
			others->hashes[others->count] = tree->crowded->low;
			others->records[others->count++] = record;
		}
	}
	cbt_buffer_append(tree, tree->crowded, 0, others->count);
	others->count = 0;
	if (group->ends)
		tree->crowded = NULL;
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
	*group = cbt_sorted_group(tree, from, to);
	group->is_series = is_series;
	tree->read_position = to;
}

static __attribute__((noinline)) bool
read_next_batch(Cbt *tree, CbtGroup *group)
{
	tree->read_position = 0;
	if (!tree->reading)
	{
		tree->reading = true;
		cbt_collapse(tree, tree->top != NULL);
		if (tree->top != NULL)
			cbt_spill_batch(tree, tree->top);
	}
	else
		tree->sorted.count = 0;

	if (tree->crowded != NULL)
		read_crowded(tree, group, false);
	else if (tree->sorted.count == 0 && !load_next_leaf(tree))
		return false;
	else if (tree->crowded != NULL)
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
