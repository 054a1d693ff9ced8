/*
 * Deletion in bulk: one pass marks doomed entries dead, and further ones merge sparse pages.
 */
#include "index/b3tree/leaf.h"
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
mark_dead(const Tree *tree, const PathStep *leaf, const Slot *slots, uint32_t count)
{
	bool current;

	await_durable_links(tree);
	pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	current = !leaf->page->retired;
	for (uint32_t i = 0; current && i < count; i++)
		pool_flush(tree->pool, leaf_set_dead(leaf->page, slots[i]), sizeof(uint64_t));
	pool_fence(tree->pool);
	pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	return current;
}

/* Reads only rows, in the order they are stored, which is several times faster than a cursor. */
PoolStatus
leaf_sweep(const Tree *tree, const PathStep *step, IndexSweep *sweep, bool *done)
{
	const Page *leaf = step->page;
	Slot doomed[LEAF_MAX_ENTRIES];
	uint32_t doomed_count = 0;
	uint32_t live = 0;
	NodeWalk walk;
	Run run;

	if (!run_open(tree, leaf, &run))
		return bad_link(tree, leaf);
	for (uint32_t entry = 0; entry < run.head.count; entry++)
	{
		if (run_is_dead(&run, entry))
			continue;
		live++;
		if (sweep->is_doomed(sweep, run_tail(&run, entry) & B3_LAST_ROW))
			doomed[doomed_count++] = (Slot) entry;
	}
	for (walk = nodes_begin(tree, leaf, run.head.end); nodes_next(tree, leaf, 0, &walk);)
	{
		if (walk.word & NODE_DEAD)
			continue;
		live++;
		if (sweep->is_doomed(sweep, b3_row(&walk.key)))
			doomed[doomed_count++] = (Slot) (walk.offset | SLOT_IS_NODE);
	}
	if (walk.is_damaged)
		return bad_link(tree, leaf);
	*done = doomed_count == 0 || mark_dead(tree, step, doomed, doomed_count);
	if (!*done)
		return POOL_OK;
	sweep->removed += doomed_count;
	sweep->kept += live - doomed_count;
	sweep->bytes_written += doomed_count > 0 ? tree->page_size : 0;
	return POOL_OK;
}

/* A leaf may also be sparse because its entries were dropped one by one. */
static PoolStatus
sweep_leaf(Pass *pass, const Path *path, int level, bool *done)
{
	LeafCensus census;

	POOL_TRY(leaf_sweep(&pass->tree, &path->steps[0], pass->sweep, done));
	if (!*done || pass->found_sparse)
		return POOL_OK;
	POOL_TRY(leaf_census(&pass->tree, path->steps[0].page, &census));
	pass->found_sparse = census.dead > 0 && census.weight <= merge_limit(&pass->tree) / 2;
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
