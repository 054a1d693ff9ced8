/*
 * Copy-on-write merges: a run of sparse siblings becomes one new page.
 */
#include "index/b3tree/merge.h"

#include "pmem/lock_set.h"

typedef struct Run
{
	int level;
	int count;
	const Link *links;
	const B3Key *separators; /* between the pages */
	Page *pages[B3_MAX_MERGE];
} Run;

/* Counts what page_gather() will take, even if damage has marked an inner node dead. */
static PoolStatus
add_live_size(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	bool is_inner = link_is_page(left);

	*(uint32_t *) context += dead && !is_inner ? 0 : node_size(is_inner, key);
	return POOL_OK;
}

/* Finds the first run of two or more children that fit one page.  Else its count is one. */
static PoolStatus
find_run(const Tree *tree, const Contents *parent, int level, Run *run)
{
	uint32_t total = 0;

	*run = (Run){.level = level};
	for (uint32_t i = 0; i <= parent->count && run->count < B3_MAX_MERGE; i++)
	{
		Page *page = page_at(tree, parent->links[i], level);
		uint32_t size = 0;
		uint32_t joined;
		Link last;

		if (page == NULL)
			return pool_failure(tree->pool);
		POOL_TRY(page_walk(tree, page, add_live_size, &size, &last));

		/* An inner page takes in the separator too.  An empty page joins any that has room. */
		joined = total + size + (level > 0 && i > 0 ? node_size(1, &parent->keys[i - 1]) : 0);
		if (run->count > 0 &&
			joined <= (total == 0 || size == 0 ? page_capacity(tree) : merge_limit(tree)))
			total = joined;
		else if (run->count > 1)
			break;
		else
		{
			run->count = 0;
			run->links = &parent->links[i];
			run->separators = &parent->keys[i];
			total = size;
		}
		run->pages[run->count++] = page;
	}
	return POOL_OK;
}

/* Leaves *fits false if writers have retired or filled the pages since the run was found. */
static PoolStatus
gather_run(const Tree *tree, const Run *run, Contents *contents, bool *fits)
{
	uint32_t size = 0;
	Link last;

	for (int i = 0; i < run->count; i++)
	{
		if (run->pages[i]->retired)
			return POOL_OK;
		POOL_TRY(page_walk(tree, run->pages[i], add_live_size, &size, &last));
	}
	if (run->level > 0)
		size += keys_size(1, run->separators, (uint32_t) run->count - 1);
	*fits = size <= page_capacity(tree);
	contents->count = 0;
	for (int i = 0; *fits && i < run->count; i++)
	{
		if (run->level > 0 && i > 0)
			contents->keys[contents->count++] = run->separators[i - 1];
		POOL_TRY(page_gather(tree, run->pages[i], contents));
	}
	return POOL_OK;
}

static PoolStatus
merge_locked(Change *change, const Path *path, const Run *run, MergeOutcome *outcome)
{
	Replacement replacement;
	Contents contents;
	bool fits = false;

	if (!path_is_current(path, run->level + 1))
	{
		*outcome = MERGE_OVERTAKEN;
		return POOL_OK;
	}
	POOL_TRY(gather_run(change->tree, run, &contents, &fits));
	if (!fits)
		return POOL_OK;
	POOL_TRY(change_write(change, run->level, &contents, UINT32_MAX, NO_TREND, &replacement));
	POOL_TRY(change_commit(change, path, run->level, run->links, run->count, replacement));
	*outcome = MERGE_MADE;
	return POOL_OK;
}

PoolStatus
merge_some_children(const Tree *tree, const Path *path, int level, MergeOutcome *outcome)
{
	LockSet leaves = lock_set_empty(tree->pool, POOL_LOCK_PAGE);
	Contents parent;
	Change change;
	PoolStatus status;
	Run run;

	*outcome = MERGE_NOTHING;
	parent.count = 0;
	POOL_TRY(page_gather(tree, path->steps[level].page, &parent));
	POOL_TRY(find_run(tree, &parent, level - 1, &run));
	if (run.count < 2)
		return POOL_OK;

	change_begin(&change, tree);
	for (int i = 0; run.level == 0 && i < run.count; i++)
		lock_set_add(&leaves, link_offset(run.links[i]));
	lock_set_take(&leaves);
	pool_lock(tree->pool, POOL_LOCK_STRUCTURE, 0);
	status = merge_locked(&change, path, &run, outcome);
	pool_unlock(tree->pool, POOL_LOCK_STRUCTURE, 0);
	lock_set_release(&leaves);
	POOL_TRY(change_end(&change, *outcome == MERGE_MADE));
	return status;
}

static PoolStatus
lower_root_locked(Change *change, bool *lowered)
{
	Path path;
	const PathStep *root;
	Link child;

	POOL_TRY(path_find(change->tree, &B3_START, B3_MAX_LEVELS, &path));
	root = &path.steps[path.root_level];
	child = root->page->root;
	if (path.root_level == 0 || !link_is_page(child))
		return POOL_OK;
	if (page_at(change->tree, child, path.root_level - 1) == NULL)
		return pool_failure(change->tree->pool);
	*lowered = true;
	return change_commit(change, &path, path.root_level, &root->link, 1,
						 (Replacement){.count = 1, .links = {child}});
}

PoolStatus
merge_lower_root(const Tree *tree)
{
	for (;;)
	{
		bool lowered = false;
		PoolStatus status;
		Change change;

		change_begin(&change, tree);
		pool_lock(tree->pool, POOL_LOCK_STRUCTURE, 0);
		status = lower_root_locked(&change, &lowered);
		pool_unlock(tree->pool, POOL_LOCK_STRUCTURE, 0);
		if (status != POOL_OK || !lowered)
			return status;
		POOL_TRY(change_end(&change, true));
	}
}
