/*
 * Runs and lists.  A run is what one spill or slow split wrote: sorted entries in *extents*, and
 * one block for their *summary*, which is the filter and the offset index.  A list is the part of a
 * run that belongs to one node.  Nothing in a run changes once it is written, but for WB_DEAD.
 *
 * An extent is freed once no list has an entry in it, and the summary with the last list.  So
 * whoever has opened a list may read only those groups of the run that hold a part of the list.
 */
#ifndef PMACCEL_WBTREE_RUN_H
#define PMACCEL_WBTREE_RUN_H

#include "index/wbtree/blocks.h"
#include "index/wbtree/filter.h"
#include "index/wbtree/keys.h"

#define WB_GROUP_KEYS 63

/* An extent is an array of these.  The offset index has the first hash of each. */
typedef struct WbGroup
{
	PoolBlock block; /* used only in the first group of an extent */
	uint64_t unused;
	WbKey keys[WB_GROUP_KEYS];
} WbGroup;

/* So a group lies in one page. */
STORED_SIZE(WbGroup, POOL_UNIT);

/* Each level can add two nodes' worth to a spill, so no tree comes near this. */
#define WB_MAX_RUN_KEYS (1U << 22)

/* Begins a summary.  The filter follows, then the offset index, and then each extent's unit. */
typedef struct WbRunHead
{
	PoolBlock block;
	uint32_t count;
	uint32_t filter_lines;
	uint32_t extent_shift;
	uint32_t level; /* of all nodes that have lists in this run */
	uint64_t unused;
	WbKey least;
	WbKey greatest;
} WbRunHead;

STORED_SIZE(WbRunHead, CACHE_LINE);

typedef struct WbList
{
	uint32_t run;          /* the unit of its summary */
	uint32_t filter_lines; /* repeated here, so that a test reads one line of the summary */
	uint32_t first;
	uint32_t count;
} WbList;

STORED_SIZE(WbList, 16);

/* An open list, good until the process leaves its epoch.  Positions count from the run's start. */
typedef struct WbRun
{
	Pool *pool;
	const WbRunHead *head;
	const uint64_t *first_hashes;
	const uint32_t *extents;
	uint32_t unit;
	uint32_t first; /* of the list */
	uint32_t end;
	uint32_t fetched; /* the last group that wb_run_peek() fetched, plus one */
} WbRun;

extern PoolStatus wb_run_open(Pool *pool, const WbList *list, WbRun *run);

/* Gives a list of all the keys, of which there must be some.  It flushes, but does not fence. */
extern PoolStatus wb_run_write(const PoolIndex *index, BlockPurpose purpose, uint32_t level,
							   const WbKey *keys, uint32_t count, WbList *list);

/* Some blocks of a run: its extents from "first" up to "end", and perhaps its summary. */
typedef struct WbRunBlocks
{
	uint32_t first;
	uint32_t end;
	bool has_summary;
} WbRunBlocks;

/* Those that a list of the run needs. */
extern WbRunBlocks wb_blocks_of_list(const WbRun *run, const WbList *list);

extern PoolStatus wb_run_free(const WbRun *run, WbRunBlocks blocks);
extern PoolStatus wb_run_mark(const WbRun *run, WbRunBlocks blocks, PoolMarks *marks);
extern uint64_t wb_run_summary_size(const WbRun *run);

/* As pool_at(): the line of a list's filter that tells of a hash. */
static inline const WbFilterLine *
wb_list_filter(Pool *pool, const WbList *list, uint64_t hash)
{
	uint64_t line = wb_filter_line_of(hash, list->filter_lines);

	return pool_at_unchanging(pool, wb_offset(list->run) + sizeof(WbRunHead) + line * CACHE_LINE,
							  CACHE_LINE);
}

static inline uint32_t
wb_run_groups(const WbRunHead *head)
{
	return (head->count - 1) / WB_GROUP_KEYS + 1;
}

/* The groups that hold a part of the list: from the first of these up to the second. */
static inline uint32_t
wb_first_group(const WbRun *run)
{
	return run->first / WB_GROUP_KEYS;
}

static inline uint32_t
wb_end_group(const WbRun *run)
{
	return (run->end - 1) / WB_GROUP_KEYS + 1;
}

static inline PoolOffset
wb_run_offset(const WbRun *run, uint32_t position)
{
	uint32_t group = position / WB_GROUP_KEYS;
	uint32_t shift = run->head->extent_shift;

	return wb_offset(run->extents[group >> shift]) + wb_offset(group & ((1U << shift) - 1)) +
		   offsetof(WbGroup, keys) + position % WB_GROUP_KEYS * sizeof(WbKey);
}

/* How many entries from a position on lie in its group, and before "end". */
static inline uint32_t
wb_stretch(uint32_t position, uint32_t end)
{
	uint32_t rest = WB_GROUP_KEYS - position % WB_GROUP_KEYS;

	return rest < end - position ? rest : end - position;
}

/* As pool_at(): the entry at a position, and the rest of its group. */
static inline const WbKey *
wb_run_at(const WbRun *run, uint32_t position)
{
	CORE_ASSERT(position / WB_GROUP_KEYS >= wb_first_group(run) &&
				position / WB_GROUP_KEYS < wb_end_group(run));
	return pool_at_unchanging(run->pool, wb_run_offset(run, position),
							  wb_stretch(position, UINT32_MAX) * sizeof(WbKey));
}

/* Starts to read entries from disk, from one position up to another. */
extern void wb_run_fetch(const WbRun *run, uint32_t from, uint32_t end);

/* As wb_run_at(), for one who wants no other group.  From a disk it reads only that page. */
static inline const WbKey *
wb_run_peek(WbRun *run, uint32_t position)
{
	if (UNLIKELY(pool_may_be_cold(run->pool)) && run->fetched != position / WB_GROUP_KEYS + 1)
	{
		run->fetched = position / WB_GROUP_KEYS + 1;
		wb_run_fetch(run, position, position + 1);
	}
	return wb_run_at(run, position);
}

static inline PoolStatus
wb_run_key(WbRun *run, uint32_t position, WbKey *key)
{
	const WbKey *stored = wb_run_peek(run, position);

	if (stored == NULL)
		return pool_failure(run->pool);
	*key = wb_stored_key(stored);
	return POOL_OK;
}

/*
 * Finds the list's first entry that does not precede the key, or else its end.  It reads one group,
 * unless the key's hash begins a group.
 */
extern PoolStatus wb_run_seek(WbRun *run, WbKey key, uint32_t *position);

/* These start the two loads of such a search, one after the other, and wait for neither. */
extern void wb_run_prefetch_index(const WbRun *run, uint64_t hash);
extern PoolStatus wb_run_prefetch_entry(WbRun *run, uint64_t hash);

#endif
