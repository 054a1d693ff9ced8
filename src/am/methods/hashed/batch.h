/*
 * The private copies of entries that a scan or a check for duplicates reads from cceh or wbtree.
 */
#ifndef PMACCEL_HASHED_BATCH_H
#define PMACCEL_HASHED_BATCH_H

#include "index/cceh/cceh.h"

/* An entry and a scan's position have the forms that cceh.h describes. */
typedef CcehKey HashKey;
typedef CcehCursor HashCursor;

typedef struct HashBatch
{
	HashKey *keys; /* those of "small", until a structure wants more room */
	uint32 count;
	uint32 capacity;
	uint32 last_room;     /* the structure's to use; zero at first */
	MemoryContext memory; /* for more room */
	CcehBatch small;
} HashBatch;

static inline void
hash_batch_begin(HashBatch *batch)
{
	batch->keys = batch->small.keys;
	batch->count = batch->last_room = 0;
	batch->capacity = lengthof(batch->small.keys);
	batch->memory = CurrentMemoryContext;
}

static inline void
hash_batch_end(HashBatch *batch)
{
	if (unlikely(batch->keys != batch->small.keys))
		pfree(batch->keys);
}

/* Makes room for so many keys.  Those that the batch had may be lost. */
static inline void
hash_batch_reserve(HashBatch *batch, uint32 room)
{
	HashKey *keys;

	if (likely(room <= batch->capacity))
		return;
	keys = MemoryContextAlloc(batch->memory, room * sizeof(HashKey));
	hash_batch_end(batch);
	batch->keys = keys;
	batch->capacity = room;
}

#endif
