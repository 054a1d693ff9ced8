/*
 * Keeps a tree out of its file for as long as the rival would have stayed in memory.  The rival is
 * the hash table or the sort that the host would use without the tree (see CbtRival).
 *
 * A tree that merges holds several records for each group, because it merges them only when a node
 * is full.  So it can run out of memory on groups that a hash table would hold.  Before the tree
 * first uses the file, cbt_empty_root() therefore has it compacted: every buffer is emptied into
 * the leaves, and every leaf is merged.  That frees the duplicates, and counts the groups.
 */
#include "agg/cbt/tree.h"

/* The tree writes this fraction of its memory limit between compactions, to bound their cost. */
#define COMPACTION_INTERVAL_DIVISOR 8

/*
 * Hashes are uniform, so the groups in the first leaves predict the number in all.  With this many
 * in the sample, an error of the margin's size would be over ten standard deviations.
 */
#define PREDICTING_GROUPS 4096
#define PREDICTION_MARGIN 1.25

/* What the leaves that have been merged so far hold. */
typedef struct Census
{
	uint64_t groups;
	uint64_t body_bytes;
} Census;

static bool
rival_overflows(const CbtRival *rival, const Census *census, uint64_t last_hash)
{
	double fixed_bytes = (double) census->groups * (double) rival->record_bytes;
	double covered = ((double) last_hash + 1) / (double) UINT64_MAX;

	/* A few long bodies can outweigh all others, so their sizes are counted and never predicted. */
	if (fixed_bytes + (double) census->body_bytes > (double) rival->memory_limit)
		return true;
	return census->groups >= PREDICTING_GROUPS &&
		   fixed_bytes / covered > PREDICTION_MARGIN * (double) rival->memory_limit;
}

/* A leaf that outgrew the batch is split into leaves with several lists, so this may repeat. */
static void
merge_leaf(Cbt *tree, CbtNode *leaf)
{
	while (leaf->lists > 1)
	{
		cbt_slow_split(tree, leaf);

		/* Keys that share one hash cannot be divided, and may never fit into one list. */
		if (leaf->low == leaf->high)
			break;
	}
}

/*
 * Compacts a node and its later siblings.  Given a census, stops and returns false as soon as it is
 * clear that the rival would have overflowed.
 */
static bool
compact_nodes(Cbt *tree, CbtNode *first, Census *census)
{
	for (CbtNode *node = first, *next; node != NULL; node = next)
	{
		bool fits = true;

		if (node->children != NULL)
		{
			next = node->next;
			cbt_spill_node(tree, node);
			fits = compact_nodes(tree, node->children, census);
			cbt_split_inner(tree, node);
		}
		else
		{
			merge_leaf(tree, node);
			next = node->next;
			if (census == NULL)
				continue;
			census->groups += node->records;
			census->body_bytes += node->body_bytes;
			fits = !rival_overflows(&tree->shape.rival, census, node->high);
		}
		if (!fits)
			return false;
	}
	return true;
}

void
cbt_compact(Cbt *tree)
{
	CORE_ASSERT(tree->host->merge != NULL);
	compact_nodes(tree, tree->top, NULL);
}

/* For a tree that merges.  Call between emptyings of the root, when the batch is free. */
void
cbt_compact_if_short_of_memory(Cbt *tree)
{
	Census census = {0};

	CORE_ASSERT(tree->batch.count == 0);
	if (tree->may_spill || tree->host->merge == NULL || cbt_has_room(tree, 0) ||
		tree->counts.compressed_bytes < tree->next_compaction)
		return;
	tree->may_spill = !compact_nodes(tree, tree->top, &census);
	tree->next_compaction =
		tree->counts.compressed_bytes + tree->shape.memory_limit / COMPACTION_INTERVAL_DIVISOR;
}

/* For a tree that does not merge, whose rival holds every record.  Call once for each new batch. */
void
cbt_charge_rival(Cbt *tree)
{
	if (tree->may_spill || tree->host->merge != NULL)
		return;
	tree->rival_bytes += tree->batch.count * tree->shape.rival.record_bytes + tree->bodies_used;
	tree->may_spill = tree->rival_bytes > tree->shape.rival.memory_limit;
}

bool
cbt_may_spill(const Cbt *tree)
{
	return tree->may_spill;
}

void
cbt_allow_file(Cbt *tree)
{
	tree->may_spill = true;
}
