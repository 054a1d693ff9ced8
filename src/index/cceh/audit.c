/*
 * contains() and walk(), with which the host compares a table in use with its own record.  They are
 * a lookup and a scan of the whole table.
 */
#include "index/cceh/operations.h"

#define BATCHES_PER_PAUSE 8

PoolStatus
cceh_contains_entry(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	CcehKey key = b3_key_of(entry);

	*found = false;
	return entry->size == 0 ? cceh_contains(index, &key, found) : POOL_OK;
}

PoolStatus
cceh_walk(PoolIndex *index, EntryVisitor visit, void *context)
{
	CcehCursor cursor = CCEH_WHOLE_TABLE;
	CcehBatch batch;

	for (uint64_t batches = 1; !cursor.is_done; batches++)
	{
		POOL_TRY(cceh_read(index, &cursor, &batch));
		for (uint32_t i = 0; i < batch.count; i++)
		{
			IndexEntry entry = b3_entry_of(&batch.keys[i]);

			visit(context, &entry);
		}
		if (batches % BATCHES_PER_PAUSE == 0)
			pool_pause(index->pool);
	}
	return POOL_OK;
}
