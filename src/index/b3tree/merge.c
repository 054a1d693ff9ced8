/*
 * Copy-on-write merges: adjacent sparse siblings become one new page.
 */
#include "index/b3tree/merge.h"

#include "pmem/lock_set.h"

typedef struct Siblings
{
	int level;
	int count;
	const Link *links;
	const B3Key *separators; /* between the pages */
	Page *pages[B3_MAX_MERGE];
} Siblings;

/* Counts what page_gather() will take, even if damage has marked an inner node dead. */
static PoolStatus
add_live_size(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	bool is_inner = link_is_page(left);

	*(uint32_t *) context += dead && !is_inner ? 0 : node_size(is_inner, key);
	return POOL_OK;
}

/* Finds the first two or more adjacent children that fit one page.  Else the count is one. */
static PoolStatus
find_siblings(const Tree *tree, const Contents *parent, int level, Siblings *siblings)
{
	uint32_t total = 0;

	*siblings = (Siblings){.level = level};
	for (uint32_t i = 0; i <= parent->count && siblings->count < B3_MAX_MERGE; i++)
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
		if (siblings->count > 0 &&
			joined <= (total == 0 || size == 0 ? page_capacity(tree) : merge_limit(tree)))
			total = joined;
		else if (siblings->count > 1)
			break;
		else
		{
			siblings->count = 0;
			siblings->links = &parent->links[i];
			siblings->separators = &parent->keys[i];
			total = size;
		}
		siblings->pages[siblings->count++] = page;
	}
	return POOL_OK;
}

/* Leaves *fits false if writers have retired or filled the pages since find_siblings(). */
static PoolStatus
gather_siblings(const Tree *tree, const Siblings *siblings, Contents *contents, bool *fits)
{
	uint32_t size = 0;
	Link last;

	for (int i = 0; i < siblings->count; i++)
	{
		if (siblings->pages[i]->retired)
			return POOL_OK;
		POOL_TRY(page_walk(tree, siblings->pages[i], add_live_size, &size, &last));
	}
	if (siblings->level > 0)
		size += keys_size(1, siblings->separators, (uint32_t) siblings->count - 1);
	*fits = size <= page_capacity(tree);
	contents->count = 0;
	for (int i = 0; *fits && i < siblings->count; i++)
	{
		if (siblings->level > 0 && i > 0)
			contents->keys[contents->count++] = siblings->separators[i - 1];
		POOL_TRY(page_gather(tree, siblings->pages[i], contents));
	}
	return POOL_OK;
}

static PoolStatus
merge_locked(Change *change, const Path *path, const Siblings *siblings, MergeOutcome *outcome)
{
	Replacement replacement;
	Contents contents;
	bool fits = false;

	CORE_ASSERT(pool_holds_lock(change->tree->pool, POOL_LOCK_STRUCTURE, 0));
	CORE_ASSERT(siblings->count >= 2);
	if (!path_is_current(path, siblings->level + 1))
	{
		*outcome = MERGE_OVERTAKEN;
		return POOL_OK;
	}
	POOL_TRY(gather_siblings(change->tree, siblings, &contents, &fits));
	if (!fits)
		return POOL_OK;
	POOL_TRY(change_write(change, siblings->level, &contents, UINT32_MAX, NO_TREND, &replacement));
	POOL_TRY(change_commit(change, path, siblings->level, siblings->links, siblings->count,
						   replacement));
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
	Siblings siblings;

	*outcome = MERGE_NOTHING;
	parent.count = 0;
	POOL_TRY(page_gather(tree, path->steps[level].page, &parent));
	POOL_TRY(find_siblings(tree, &parent, level - 1, &siblings));
	if (siblings.count < 2)
		return POOL_OK;

	change_begin(&change, tree);
	for (int i = 0; siblings.level == 0 && i < siblings.count; i++)
		lock_set_add(&leaves, link_offset(siblings.links[i]));
	lock_set_take(&leaves);
	pool_lock(tree->pool, POOL_LOCK_STRUCTURE, 0);
	status = merge_locked(&change, path, &siblings, outcome);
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

	CORE_ASSERT(pool_holds_lock(change->tree->pool, POOL_LOCK_STRUCTURE, 0));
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
