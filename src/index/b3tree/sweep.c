/*
 * Deletion in bulk: one pass marks doomed nodes dead, and further ones merge sparse pages.
 */
#include "index/b3tree/change.h"
#include "index/b3tree/merge.h"
#include "index/b3tree/operations.h"

/* Pages handled between pauses. */
#define PAGES_PER_STEP 32

typedef struct Pass
{
	Tree tree;
	IndexSweep *sweep;
	bool found_sparse;
	bool merged;
	uint64_t merges;
} Pass;

/* Works on the path's page of a level.  Leaves *done false if a page on the path was retired. */
typedef PoolStatus (*PageWork)(Pass *pass, const Path *path, int level, bool *done);

/* Visits the pages of one level in key order, each found afresh from the root. */
static PoolStatus
for_each_page(Pass *pass, int level, PageWork work)
{
	const Tree *tree = &pass->tree;
	uint64_t body[B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64_t)];
	B3Place place = B3_START;
	Link retired = 0;
	Path path;

	for (uint64_t pages = 1;; pages++)
	{
		bool done = false;
		bool bounded;
		B3Key bound;

		POOL_TRY(path_find(tree, &place, level, &path));
		if (path.root_level < level)
			return POOL_OK;
		pass->sweep->bytes_read += tree->page_size;
		POOL_TRY(work(pass, &path, level, &done));
		if (!done)
		{
			POOL_TRY(path_note_retired(tree, &path, level, &retired));
			continue;
		}
		POOL_TRY(path_bound(tree, &path, level, &bound, &bounded));
		if (!bounded)
			return POOL_OK;
		bound = b3_key_copy(&bound, body);
		place = b3_place_after(tree->shape, &bound);
		retired = 0;
		if (pages % PAGES_PER_STEP == 0)
			sweep_pause(pass->sweep, tree->pool);
	}
}

/* Each store is a deletion of its own: a crash keeps any of them, and the host sweeps again. */
static bool
mark_dead(const Tree *tree, const PathStep *leaf, const uint16_t *offsets, uint32_t count)
{
	bool current;

	await_durable_links(tree);
	pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	current = !leaf->page->retired;
	for (uint32_t i = 0; current && i < count; i++)
	{
		_Atomic uint64_t *word = &node_at(leaf->page, offsets[i])->word;

		atomic_store_explicit(word, *word | NODE_DEAD, memory_order_release);
		pool_flush(tree->pool, word, sizeof(*word));
	}
	pool_fence(tree->pool);
	pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	return current;
}

/* Reads nodes in the order they are stored, which is several times faster than in key order. */
static PoolStatus
sweep_leaf(Pass *pass, const Path *path, int level, bool *done)
{
	const Tree *tree = &pass->tree;
	const Page *leaf = path->steps[0].page;
	uint32_t used = page_used(tree, leaf);
	uint16_t doomed[B3_MAX_KEYS];
	uint32_t doomed_count = 0;
	uint32_t kept = 0;
	uint32_t kept_size = 0;
	uint64_t word;
	B3Key key;

	if (used == 0)
		return page_damaged(tree, leaf, "has a wrong count of used bytes");
	for (uint32_t offset = sizeof(Page); offset < used; offset += node_size(0, &key))
	{
		if (!node_read(tree, leaf, 0, BEFORE_NODES, offset, &key, &word))
			return bad_link(tree, leaf);
		if (word & NODE_DEAD)
			continue;
		if (pass->sweep->is_doomed(pass->sweep, b3_row(&key)))
			doomed[doomed_count++] = (uint16_t) offset;
		else
		{
			kept++;
			kept_size += node_size(0, &key);
		}
	}
	*done = doomed_count == 0 || mark_dead(tree, &path->steps[0], doomed, doomed_count);
	if (!*done)
		return POOL_OK;
	pass->sweep->removed += doomed_count;
	pass->sweep->kept += kept;
	pass->sweep->bytes_written += doomed_count > 0 ? tree->page_size : 0;
	pass->found_sparse |= doomed_count > 0 && kept_size <= merge_limit(tree) / 2;
	return POOL_OK;
}

static PoolStatus
merge_children(Pass *pass, const Path *path, int level, bool *done)
{
	MergeOutcome outcome;

	POOL_TRY(merge_some_children(&pass->tree, path, level, &outcome));
	if (outcome == MERGE_MADE)
	{
		pass->merged = true;
		pass->merges++;
		pass->sweep->bytes_written += UINT64_C(2) * pass->tree.page_size;
	}
	*done = outcome == MERGE_NOTHING;
	return POOL_OK;
}

/* Merging inner pages makes siblings of their children, which may then merge in turn. */
static PoolStatus
merge_all_levels(Pass *pass)
{
	do
	{
		POOL_TRY(for_each_page(pass, 1, merge_children));
		pass->merged = false;
		for (int level = 2; level < B3_MAX_LEVELS; level++)
			POOL_TRY(for_each_page(pass, level, merge_children));
	} while (pass->merged);
	return merge_lower_root(&pass->tree);
}

/*
 * A merge writes two new pages, and frees at least three.  On a full disk the first merges use up
 * the pool's spare room, and we go on with what they freed.  If no merge can be made at all, the
 * sparse pages stay, which is no failure.
 */
static PoolStatus
merge_while_there_is_room(Pass *pass)
{
	PoolStatus status = merge_all_levels(pass);

	for (uint64_t before = UINT64_MAX; status == POOL_SYSTEM_ERROR && pass->merges != before;)
	{
		before = pass->merges;
		pool_await_readers(pass->tree.pool);
		status = merge_all_levels(pass);
	}
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

PoolStatus
b3tree_sweep(PoolIndex *index, IndexSweep *sweep)
{
	Pass pass = {.tree = tree_of(index), .sweep = sweep};

	CORE_ASSERT(pool_is_entered(index->pool));
	POOL_TRY(for_each_page(&pass, 0, sweep_leaf));
	return pass.found_sparse ? merge_while_there_is_room(&pass) : POOL_OK;
}
