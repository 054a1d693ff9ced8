/*
 * Compares and merges records for the tree, which calls back here wherever records with equal
 * hashes meet.  Records are merged only if every aggregate has a fast path.
 */
#include "postgres.h"

#include "agg/grouper.h"

#define MERGED_AT_ONCE 256

bool
grouper_same_key(void *context, uint32_t a, uint32_t b)
{
	Grouper *grouper = context;

	return keys_equal(&grouper->keys, &grouper->layout, grouper->batch, a, b,
					  grouper->compare_memory);
}

void
grouper_merge(void *context, const CbtPair *pairs, uint32_t count)
{
	Grouper *grouper = context;
	ListCell *cell;

	Assert(grouper->general_count == 0 && grouper->stage != STAGE_ROWS);
	foreach(cell, grouper->layout.flag_columns)
	{
		uint64 *flags = cbt_column(grouper->batch, lfirst_int(cell));
		uint64 mask = grouper->seen_masks[lfirst_int(cell)];

		for (uint32 i = 0; i < count && mask != 0; i++)
			flags[pairs[i].into] |= flags[pairs[i].from] & mask;
	}
	for (int i = 0; i < grouper->word_count; i++)
		word_aggregate_merge(&grouper->words[i], grouper->batch, pairs, count);
}

static void
merge_part(Grouper *grouper, const CbtGroup *group)
{
	CbtPair pairs[MERGED_AT_ONCE];

	for (uint32 done = group->begins ? 1 : 0; done < group->count;)
	{
		uint32 count = 0;

		while (count < MERGED_AT_ONCE && done < group->count)
			pairs[count++] = (CbtPair){.into = group->leader, .from = group->records[done++]};
		grouper_merge(grouper, pairs, count);
	}
}

void
grouper_merge_parts(Grouper *grouper, CbtGroup *group)
{
	do
		merge_part(grouper, group);
	while (!group->ends && cbt_read(grouper->tree, group));
}
