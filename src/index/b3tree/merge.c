/*
 * Copy-on-write merges: adjacent sparse siblings become one new page.
 */
#include "index/b3tree/merge.h"

#include "index/b3tree/leaf.h"
#include "index/b3tree/packing.h"
#include "pmem/lock_set.h"

typedef struct Siblings
{
	int level;
	int count;
	const Link *links;
	const B3Key *separators; /* between the pages */
	Page *pages[B3_MAX_MERGE];
} Siblings;

static PoolStatus
add_inner_size(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	*(uint32_t *) context += node_size(1, key);
	return POOL_OK;
}

/* What a page would take in a merged one: exactly for an inner page, and roughly for a leaf. */
static PoolStatus
live_size(const Tree *tree, const Page *page, int level, uint32_t *size)
{
	LeafCensus census;
	Link last;

	*size = 0;
	if (level > 0)
		return page_walk(tree, page, add_inner_size, size, &last);
	POOL_TRY(leaf_census(tree, page, &census));
	*size = census.weight < page_capacity(tree) ? census.weight : page_capacity(tree);
	return POOL_OK;
}

/* Finds, from one child on, the first two or more that fit one page.  Else the count is less. */
static PoolStatus
find_siblings(const Tree *tree, const Contents *parent, uint32_t from, int level,
			  Siblings *siblings)
{
	uint32_t total = 0;

	*siblings = (Siblings){.level = level};
	for (uint32_t i = from; i <= parent->count && siblings->count < B3_MAX_MERGE; i++)
	{
		Page *page = page_at(tree, parent->links[i], level);
		uint32_t size;
		uint32_t joined;

		if (page == NULL)
			return pool_failure(tree->pool);
		POOL_TRY(live_size(tree, page, level, &size));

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

static bool
any_is_retired(const Siblings *siblings)
{
	for (int i = 0; i < siblings->count; i++)
		if (siblings->pages[i]->retired)
			return true;
	return false;
}

/* Needs the leaves' locks.  Writes nothing if their entries turn out not to fit one page. */
static __attribute__((noinline)) PoolStatus
write_merged_leaf(Change *change, const Siblings *siblings, Replacement *replacement)
{
	const Tree *tree = change->tree;
	bool fits = !any_is_retired(siblings);
	Packing packing;
	Entries entries;

	entries.count = entries.body_used = 0;
	entries.is_plain = false;
	for (int i = 0; fits && i < siblings->count; i++)
		POOL_TRY(leaf_gather_more(tree, siblings->pages[i], &entries, &fits));
	if (!fits)
		return POOL_OK;
	packing_measure(&packing, entries.is_plain, entries.keys, entries.count);
	if (packing_weight(&packing) > tree->page_size)
		return POOL_OK;
	replacement->count = 1;
	POOL_TRY(change_allocate(change, BLOCK_REPLACES, &replacement->links[0]));
	return packing_write(tree, link_offset(replacement->links[0]), &packing, entries.keys);
}

/* Needs the structure lock.  Writes nothing if writers have retired or filled the pages. */
static PoolStatus
write_merged_inner(Change *change, const Siblings *siblings, Replacement *replacement)
{
	const Tree *tree = change->tree;
	uint32_t size = inner_size(siblings->separators, (uint32_t) siblings->count - 1);
	Contents contents;
	Link last;

	if (any_is_retired(siblings))
		return POOL_OK;
	for (int i = 0; i < siblings->count; i++)
		POOL_TRY(page_walk(tree, siblings->pages[i], add_inner_size, &size, &last));
	if (size > page_capacity(tree))
		return POOL_OK;
	contents.count = 0;
	for (int i = 0; i < siblings->count; i++)
	{
		if (i > 0)
			contents.keys[contents.count++] = siblings->separators[i - 1];
		POOL_TRY(inner_gather(tree, siblings->pages[i], &contents));
	}
	return change_write_inner(change, siblings->level, &contents, NO_TREND, replacement);
}

static PoolStatus
commit_merge(Change *change, const Path *path, const Siblings *siblings, Replacement *replacement,
			 MergeOutcome *outcome)
{
	CORE_ASSERT(pool_holds_lock(change->tree->pool, POOL_LOCK_STRUCTURE, 0));
	if (!path_is_current(path, siblings->level + 1))
	{
		*outcome = MERGE_OVERTAKEN;
		return POOL_OK;
	}
	if (siblings->level > 0)
		POOL_TRY(write_merged_inner(change, siblings, replacement));
	if (replacement->count == 0)
		return POOL_OK;
	POOL_TRY(change_commit(change, path, siblings->level, siblings->links, siblings->count,
						   *replacement));
	*outcome = MERGE_MADE;
	return POOL_OK;
}

/* Leaves are packed before the structure lock is taken, since that may call the comparator. */
static PoolStatus
merge_siblings(const Tree *tree, const Path *path, const Siblings *siblings, MergeOutcome *outcome)
{
	LockSet leaves = lock_set_empty(tree->pool, POOL_LOCK_PAGE);
	Replacement replacement = {.count = 0};
	PoolStatus status = POOL_OK;
	Change change;

	change_begin(&change, tree);
	for (int i = 0; siblings->level == 0 && i < siblings->count; i++)
		lock_set_add(&leaves, link_offset(siblings->links[i]));
	lock_set_take(&leaves);
	if (siblings->level == 0)
		status = write_merged_leaf(&change, siblings, &replacement);
	if (status == POOL_OK)
	{
		pool_lock(tree->pool, POOL_LOCK_STRUCTURE, 0);
		status = commit_merge(&change, path, siblings, &replacement, outcome);
		pool_unlock(tree->pool, POOL_LOCK_STRUCTURE, 0);
	}
	lock_set_release(&leaves);
	POOL_TRY(change_end(&change, *outcome == MERGE_MADE));
	return status;
}

PoolStatus
merge_some_children(const Tree *tree, const Path *path, int level, MergeOutcome *outcome)
{
	Contents parent;
	Siblings siblings;

	*outcome = MERGE_NOTHING;
	parent.count = 0;
	POOL_TRY(inner_gather(tree, path->steps[level].page, &parent));
	for (uint32_t from = 0; *outcome == MERGE_NOTHING;
		 from = (uint32_t) (siblings.links - parent.links) + 1)
	{
		POOL_TRY(find_siblings(tree, &parent, from, level - 1, &siblings));
		if (siblings.count < 2)
			break;
		POOL_TRY(merge_siblings(tree, path, &siblings, outcome));
	}
	return POOL_OK;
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
