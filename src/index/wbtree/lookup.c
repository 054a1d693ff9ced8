/*
 * Looks up a group of hashes together; see index/lookup.h.  It takes them all through the filters,
 * then the heads of the runs that pass, their offset indexes, and their entries.  On a cold pool
 * the last of these steps starts all the reads from disk at once.
 */
#include "index/wbtree/search.h"

/* Most hashes are in one list.  A hash for which no room is left here is left to the caller. */
#define MOST_CANDIDATES (4 * LOOKUP_GROUP)

/* A list whose filter has passed one of the words. */
typedef struct Candidate
{
	uint32_t word;
	const WbList *list;
	WbRun run;
} Candidate;

typedef struct Group
{
	Pool *pool;
	const WbNode *top;
	WbBuffer newest;
	const uint64_t *words;
	Lookup *lookups;
	const WbNode *paths[LOOKUP_GROUP][WB_MAX_LEVEL + 1]; /* below the top; each ends with NULL */
	uint32_t candidate_count;
	Candidate candidates[MOST_CANDIDATES]; /* in the order of their words */
} Group;

/* Is unsure of a hash whose rows may lie under two children. */
static PoolStatus
prefetch_filters(Group *group, uint32_t word)
{
	uint64_t hash = group->words[word];
	const WbNode **path = group->paths[word];

	group->lookups[word].count = 0;
	for (const WbNode *node = group->top; node->child_count > 0; *path++ = node)
	{
		uint32_t slot = wb_slot_of(node, (WbKey){hash, 0});

		if (slot + 1 < node->child_count && node->children[slot + 1].least.hash <= hash)
			group->lookups[word].count = LOOKUP_UNSURE;
		node = wb_child_node(group->pool, node, slot);
		if (node == NULL)
			return pool_failure(group->pool);
		for (uint32_t i = 0; i < node->list_count; i++)
			__builtin_prefetch(wb_list_filter(group->pool, &node->lists[i], hash));
	}
	*path = NULL;
	return POOL_OK;
}

static void
add_candidate(Group *group, uint32_t word, const WbList *list)
{
	if (group->candidate_count == MOST_CANDIDATES)
		group->lookups[word].count = LOOKUP_UNSURE;
	if (group->lookups[word].count == LOOKUP_UNSURE)
		return;
	group->candidates[group->candidate_count].word = word;
	group->candidates[group->candidate_count++].list = list;
	__builtin_prefetch(pool_at_unchanging(group->pool, wb_offset(list->run), sizeof(WbRunHead)));
}

static PoolStatus
test_filters(Group *group, uint32_t word)
{
	uint64_t hash = group->words[word];
	WbFilterLine pattern = wb_filter_pattern(hash);

	if (group->newest.head != NULL)
		__builtin_prefetch((const void *) wb_chain_of(&group->newest, hash));
	for (const WbNode **node = group->paths[word]; *node != NULL; node++)
		for (uint32_t i = 0; i < (*node)->list_count; i++)
		{
			const WbFilterLine *line = wb_list_filter(group->pool, &(*node)->lists[i], hash);

			if (line == NULL)
				return pool_failure(group->pool);
			if (wb_filter_passes(line, &pattern))
				add_candidate(group, word, &(*node)->lists[i]);
		}
	return POOL_OK;
}

static PoolStatus
prefetch_candidates(Group *group)
{
	Candidate *end = group->candidates + group->candidate_count;

	for (Candidate *candidate = group->candidates; candidate < end; candidate++)
	{
		POOL_TRY(wb_run_open(group->pool, candidate->list, &candidate->run));
		wb_run_prefetch_index(&candidate->run, group->words[candidate->word]);
	}
	for (Candidate *candidate = group->candidates; candidate < end; candidate++)
		POOL_TRY(wb_run_prefetch_entry(&candidate->run, group->words[candidate->word]));
	return POOL_OK;
}

/* Moves "next" past the word's candidates.  An entry with the other flag may match too. */
static PoolStatus
answer(Group *group, uint32_t word, bool flag, uint32_t *next)
{
	Lookup *lookup = &group->lookups[word];
	WbKey keys[LOOKUP_ROWS + 1];
	WbSearch search = {.pool = group->pool,
					   .least = {group->words[word], 0},
					   .greatest = {group->words[word], WB_LAST_TAIL},
					   .has_one_hash = true,
					   .keys = keys,
					   .room = LOOKUP_ROWS + 1};

	for (; *next < group->candidate_count && group->candidates[*next].word == word; ++*next)
		POOL_TRY(wb_search_list(&search, &group->candidates[*next].run));
	if (search.greatest.tail == WB_LAST_TAIL && lookup->count != LOOKUP_UNSURE)
		POOL_TRY(wb_search_buffers(&search, group->top, group->newest));
	if (search.greatest.tail != WB_LAST_TAIL)
		lookup->count = LOOKUP_UNSURE;
	if (search.count > 1)
		wb_sort_part(keys, search.count, 0, search.count);
	for (uint32_t i = 0; i < search.count; i++)
		if (wb_flag(&keys[i]) == flag)
			lookup_add(lookup, wb_row(&keys[i]));
		else
			lookup->count = LOOKUP_UNSURE;
	return POOL_OK;
}

PoolStatus
wbtree_look_up(const PoolIndex *index, const uint64_t *words, uint32_t count, bool flag,
			   Lookup *lookups)
{
	uint32_t unit;
	Group group;

	CORE_ASSERT(pool_is_entered(index->pool) && count <= LOOKUP_GROUP);
	group.pool = index->pool;
	group.words = words;
	group.lookups = lookups;
	group.candidate_count = 0;
	group.top = wb_top_node(group.pool, &unit);
	if (group.top == NULL)
		return pool_failure(group.pool);
	POOL_TRY(wb_buffer_newest(group.pool, group.top, &group.newest));
	for (uint32_t word = 0; word < count; word++)
		POOL_TRY(prefetch_filters(&group, word));
	for (uint32_t word = 0; word < count; word++)
		POOL_TRY(test_filters(&group, word));
	POOL_TRY(prefetch_candidates(&group));
	for (uint32_t word = 0, next = 0; word < count; word++)
		POOL_TRY(answer(&group, word, flag, &next));
	return POOL_OK;
}
