/*
 * Turns each group into a scan tuple, for node.c.  The groups of the group table come first, and
 * then those of the tree.
 */
#include "postgres.h"

#include "agg/general/grouper.h"

static inline void
output_record(Grouper *grouper, uint32 record, TupleTableSlot *slot)
{
	grouper_read_record(grouper, record, grouper->column_count);
	grouper_output_columns(grouper, grouper->column_count, slot);
}

bool
grouper_next(Grouper *grouper, TupleTableSlot *slot)
{
	CbtGroup *group = &grouper->group;

	while (group->count == 0)
	{
		if (grouper->table != NULL && grouper_next_of_table(grouper, slot))
			return true;
		if (!cbt_read(grouper->tree, group))
			return false;
	}
	if (grouper->stage == STAGE_ROWS)
	{
		group->count--;
		record_prefetch(&grouper->layout, grouper->batch, group->records,
						group->count + group->following);
		output_record(grouper, *group->records++, slot);
		return true;
	}
	grouper_output_general(grouper, group, slot);
	group->count = 0;
	output_record(grouper, group->leader, slot);
	return true;
}

bool
grouper_can_keep_groups(const Grouper *grouper)
{
	/* The table's states would be finalized twice.  The tree's are computed anew each time. */
	for (int i = 0; i < grouper->general_count && grouper->table != NULL; i++)
		if (grouper->generals[i].final_spoils_state)
			return false;
	return true;
}

bool
grouper_rewind(Grouper *grouper)
{
	if (!cbt_rewind(grouper->tree))
		return false;
	if (grouper->table != NULL)
		group_table_rewind(grouper->table);
	grouper->group.count = 0;
	return true;
}
