/*
 * Collapses the batch: sorts it by hash, finds where each key's records begin, and has the host
 * merge them if it can.  tree.c and finalize.c call this on every batch that they fill.  The result
 * is in tree->sorted.
 */
#include "agg/cbt/tree.h"

/* Bodies are compared in the order of their hashes, which the hardware cannot prefetch. */
#define PREFETCH_DISTANCE 8

/*
 * Brings together the records of each key among those that share the hash at "position", in the
 * order of first appearance.  Returns where that hash ends.
 */
static uint32_t
separate_collisions(Cbt *tree, uint32_t position)
{
	CbtSorted *sorted = &tree->sorted;
	uint64_t hash = sorted->hashes[position];
	uint32_t from = position;
	uint32_t to = position;
	uint64_t *others;

	while (from > 0 && sorted->hashes[from - 1] == hash)
		from--;
	while (to < sorted->count && sorted->hashes[to] == hash)
		to++;

	/*
	 * These entries of sorted->hashes are all equal, so we borrow them as scratch space for the
	 * records of other keys, and restore them at the end.
	 */
	others = sorted->hashes + from;
	for (uint32_t done = from; done < to;)
	{
		uint32_t leader = sorted->records[done];
		uint32_t other_count = 0;

		sorted->begins_group[done++] = true;
		for (uint32_t i = done; i < to; i++)
		{
			uint32_t record = sorted->records[i];

			if (tree->host->same_key(tree->host->context, leader, record))
			{
				sorted->records[done] = record;
				sorted->begins_group[done++] = false;
			}
			else
				others[other_count++] = record;
		}
		for (uint32_t i = 0; i < other_count; i++)
			sorted->records[done + i] = (uint32_t) others[i];
		tree->host->poll(tree->host->context);
	}
	for (uint32_t i = from; i < to; i++)
		sorted->hashes[i] = hash;
	return to;
}

/* Sets begins_group.  Keys are compared only where neighbours have equal hashes. */
static void
find_groups(Cbt *tree)
{
	const CbtSorted sorted = tree->sorted;
	uint32_t *ties = sorted.spare;
	uint32_t tie_count = 0;
	uint32_t settled = 0;

	sorted.begins_group[0] = true;
	for (uint32_t i = 1; i < sorted.count; i++)
	{
		bool tied = sorted.hashes[i] == sorted.hashes[i - 1];

		sorted.begins_group[i] = !tied;
		ties[tie_count] = i;
		tie_count += tied;
	}
	if (tree->host->same_key == NULL)
		return;
	for (uint32_t i = 0; i < tie_count; i++)
	{
		uint32_t tie = ties[i];

		if (cbt_has_bodies(tree) && i + PREFETCH_DISTANCE < tie_count)
		{
			const uint32_t *ahead = sorted.records + ties[i + PREFETCH_DISTANCE];

			__builtin_prefetch(cbt_body(&tree->batch, ahead[0]));
			__builtin_prefetch(cbt_body(&tree->batch, ahead[-1]));
		}
		if (tie >= settled && !tree->host->same_key(tree->host->context, sorted.records[tie - 1],
													sorted.records[tie]))
			settled = separate_collisions(tree, tie);
	}
}

/*
 * Has the host merge each group into its first record, and leaves only those in tree->sorted.
 * Whether a record begins a group is unpredictable, so the loop is written without a branch on it.
 */
static void
merge_groups(Cbt *tree)
{
	const CbtSorted sorted = tree->sorted;
	CbtPair *pairs = (CbtPair *) sorted.spare;
	uint32_t kept = 0;
	uint32_t leader = 0;

	for (uint32_t i = 0; i < sorted.count; i++)
	{
		uint32_t record = sorted.records[i];
		uint32_t begins = sorted.begins_group[i];

		leader ^= (leader ^ record) & -begins;
		pairs[i - kept] = (CbtPair){.into = leader, .from = record};
		sorted.records[kept] = record;
		sorted.hashes[kept] = sorted.hashes[i];
		kept += begins;
	}
	tree->host->merge(tree->host->context, pairs, sorted.count - kept);
	tree->sorted.count = kept;
}

void
cbt_collapse(Cbt *tree)
{
	tree->host->poll(tree->host->context);
	tree->sorted.count = 0;
	if (tree->batch.count == 0)
		return;
	cbt_sort(tree);
	find_groups(tree);
	if (tree->host->merge != NULL)
		merge_groups(tree);
}
