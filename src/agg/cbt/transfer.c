/*
 * Moves records between trees, for a host that divides the hashes among several processes.  Each
 * process exports its tree as pieces, which are fragments in the order of their hashes.  It then
 * restarts the tree for one range of hashes at a time, and imports that range from everyone.
 */
#include <string.h>

#include "agg/cbt/tree.h"

/* Leaves the next records in tree->sorted, and their place there in tree->exported. */
static bool
read_for_export(Cbt *tree)
{
	CbtSorted *sorted = &tree->sorted;
	CbtGroup *group = &tree->exported;

	if (!cbt_read(tree, group))
		return false;
	if (sorted->count > 0)
	{
		group->count += group->following;
		tree->read_position = sorted->count;
		return true;
	}

	/* This is a part of a group that outgrew the batch, and cbt_read() has listed it elsewhere. */
	memcpy(sorted->records, group->records, group->count * sizeof(uint32_t));
	group->records = sorted->records;
	for (uint32_t i = 0; i < group->count; i++)
		sorted->hashes[i] = tree->batch_low;
	return true;
}

bool
cbt_export(Cbt *tree, CbtPiece *piece)
{
	CbtGroup *group = &tree->exported;
	const CbtFragment *fragment;
	uint32_t from;

	while (group->count == 0)
		if (!read_for_export(tree))
			return false;
	from = (uint32_t) (group->records - tree->sorted.records);
	fragment = cbt_compress(tree, from, from + group->count);
	group->records += fragment->records;
	group->count -= fragment->records;
	*piece = (CbtPiece){fragment, fragment->size, fragment->records, fragment->first_hash,
						fragment->last_hash};
	return true;
}

void
cbt_restart(Cbt *tree, uint64_t low, uint64_t high, double expected_records, bool may_spill)
{
	CORE_ASSERT(tree->top == NULL && tree->leftovers.newest == 0 && !tree->is_crowded);
	tree->root_low = tree->batch_low = low;
	tree->root_high = tree->batch_high = high;
	tree->shape.expected_records = expected_records;
	tree->may_spill |= may_spill;
	tree->rival_bytes = 0;
	tree->counts.height = 1;
	tree->unread = NULL;
	tree->read_position = tree->sorted.count = 0;
	cbt_truncate_batch(tree, 0);
}

void
cbt_import(Cbt *tree, const void *data)
{
	const CbtFragment *fragment = data;
	size_t body_room;

	if (fragment->records > tree->limits.fragment_records)
		tree->host->damaged(tree->host->context);
	while (cbt_room(tree, &body_room) < fragment->records)
		cbt_make_room(tree);
	cbt_decompress(tree, fragment);
}
