/*
 * Looks up a group of a list's values; see list_lookup.h.
 */
#include "postgres.h"

#include "am/methods/list_lookup.h"
#include "am/methods/lookup_ops.h"

#define LEAST_WIDTH 4
#define LONGEST_PAUSE 256

/* A group without entries is no success: an ordinary search may skip many such values at once. */
static void
adjust_pace(ListPace *pace, const ListGroup *group)
{
	pace->width = Min(2 * group->settled + LEAST_WIDTH, LOOKUP_GROUP);
	pace->last_pause = group->entry_count > 0 ? 0 : Min(2 * pace->last_pause + 1, LONGEST_PAUSE);
	pace->pause = Max(pace->last_pause, group->settled < group->count);
}

PoolStatus
list_look_up(IndexScanDesc scan, ListPace *pace, ListGroup *group)
{
	IndexHandle *handle = ((ScanDriver *) scan->opaque)->handle;
	Lookup lookups[LOOKUP_GROUP];
	uint32 word = 0;

	group->settled = group->entry_count = 0;
	POOL_TRY(handle->method->lookup_ops->look_up(&handle->index, group->words, group->count,
												 group->flag, lookups));
	for (; word < group->count && lookups[word].count != LOOKUP_UNSURE; word++)
	{
		count_index_search(scan);
		for (uint32 i = 0; i < lookups[word].count; i++)
			group->entries[group->entry_count++] =
				(B3Key){group->words[word], b3_tail(group->flag, lookups[word].rows[i]), NULL};
	}
	group->settled = word;
	adjust_pace(pace, group);
	return POOL_OK;
}
