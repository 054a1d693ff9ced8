/*
 * Insertion: a new node in a leaf's search tree, or a copy-on-write replacement of a full leaf.
 */
#include "index/b3tree/operations.h"
#include "index/b3tree/repack.h"
#include "index/b3tree/run.h"

/* A search this deep in a leaf is probably on the list that sorted keys make. */
#define LIST_DEPTH 8

/* Where a new node hangs. */
typedef struct Hook
{
	uint32_t parent; /* BEFORE_NODES in an empty leaf */
	bool right;
} Hook;

/*
 * Returns the end of the list that goes on from a node, if the place lies beyond it, which saves
 * comparing along the way.  Else returns the node.  Damage is left for the search to meet.
 */
static uint32_t
skip_list(Search search, const Page *leaf, uint32_t node, uint32_t right)
{
	uint32_t end = node;
	uint32_t side;

	for (uint32_t next; (next = leaf_step(leaf, end, right)) > end && next < search.page_size;)
		end = next;
	return node_side(search, leaf, 0, node, end, &side) && side == right ? end : node;
}

static PoolStatus
find_hook(const Tree *tree, const Page *leaf, const B3Place *place, Hook *hook)
{
	Search search = search_for(tree, place);
	uint32_t parent = BEFORE_NODES;
	uint32_t right = 0;
	int depth = 0;

	for (uint32_t next = leaf_root(leaf); next != 0; next = leaf_step(leaf, parent, right))
	{
		if (!node_side(search, leaf, 0, parent, next, &right))
			return bad_link(tree, leaf);
		parent = ++depth == LIST_DEPTH ? skip_list(search, leaf, next, right) : next;
	}
	*hook = (Hook){parent, right != 0};
	return POOL_OK;
}

/* Algorithm 1 of the paper. */
static void
leaf_add_node(const Tree *tree, Page *leaf, uint32_t used, const Hook *hook, const B3Key *key)
{
	Pool *pool = tree->pool;
	uint32_t size = node_size(0, key);
	uint32_t link = used / LEAF_ALIGNMENT;
	void *committed;

	CORE_ASSERT(used + size <= tree->page_size && hook->parent < used);
	pool_persist(pool, node_write(leaf, 0, used, key), size);
	atomic_store_explicit(&leaf->used, (uint16_t) (used + size), memory_order_release);

	/* A crash before this store leaves an unlinked node, whose room recovery takes back. */
	if (hook->parent == BEFORE_NODES)
	{
		committed = &leaf->root;
		atomic_store_explicit(&leaf->root, link, memory_order_release);
	}
	else
	{
		_Atomic uint64_t *word = &node_at(leaf, hook->parent)->word;

		committed = word;
		atomic_store_explicit(word, *word | link << (hook->right * LEAF_LINK_BITS),
							  memory_order_release);
	}
	pool_persist(pool, committed, 1);
}

/*
 * Leaves *done false if an ancestor has been replaced since the path was found, or if the new
 * leaves lack the key.
 */
static __attribute__((noinline)) PoolStatus
leaf_replace(const Tree *tree, const Path *path, const Hook *hook, const B3Key *key, bool *done)
{
	const PathStep *leaf = &path->steps[0];
	bool committed = false;
	bool has_key = false;
	Replacement replacement;
	Change change;
	PoolStatus status;

	change_begin(&change, tree);
	status = leaf_repack(&change, leaf->page, key, hook->right ? hook->parent : 0, &replacement,
						 &has_key);
	if (status == POOL_OK)
	{
		pool_lock(tree->pool, POOL_LOCK_STRUCTURE, 0);
		if (path_is_current(path, 1))
		{
			status = change_commit(&change, path, 0, &leaf->link, 1, replacement);
			committed = status == POOL_OK;
		}
		pool_unlock(tree->pool, POOL_LOCK_STRUCTURE, 0);
	}
	*done = committed && has_key;
	POOL_TRY(change_end(&change, committed));
	return status;
}

static PoolStatus
insert_locked(const Tree *tree, const Path *path, const B3Place *place, const B3Key *key,
			  bool *done)
{
	Page *leaf = path->steps[0].page;
	uint32_t used = page_used(tree, leaf);
	Hook hook;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_PAGE, link_offset(path->steps[0].link)));
	if (leaf->retired)
		return POOL_OK;
	POOL_TRY(find_hook(tree, leaf, place, &hook));
	if (used <= hook.parent || used < run_head(leaf)->end)
		return page_damaged(tree, leaf, "has a wrong count of used bytes");
	if (used + node_size(0, key) > tree->page_size)
		return leaf_replace(tree, path, &hook, key, done);
	leaf_add_node(tree, leaf, used, &hook, key);
	*done = true;
	return POOL_OK;
}

PoolStatus
b3tree_insert(PoolIndex *index, const IndexEntry *entry)
{
	Tree tree = tree_of(index);
	B3Key key = b3_key_of(entry);
	B3Place place = b3_place_after(tree.shape, &key);
	Link retired = 0;
	bool done = false;
	Path path;

	CORE_ASSERT(pool_is_entered(index->pool));
	if (entry->size > B3_MAX_BODY(tree.page_size))
		return pool_fail(tree.pool, POOL_REJECTED, "the key is too long for a page");
	for (;;)
	{
		PoolOffset leaf;
		PoolStatus status;

		POOL_TRY(path_find(&tree, &place, 0, &path));
		await_durable_links(&tree);
		leaf = link_offset(path.steps[0].link);
		pool_lock(tree.pool, POOL_LOCK_PAGE, leaf);
		status = insert_locked(&tree, &path, &place, &key, &done);
		pool_unlock(tree.pool, POOL_LOCK_PAGE, leaf);
		if (status != POOL_OK || done)
			return status;
		POOL_TRY(path_note_retired(&tree, &path, 0, &retired));
	}
}
