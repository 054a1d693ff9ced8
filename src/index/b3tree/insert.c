/*
 * Insertion: a new node in a leaf's search tree, or a copy-on-write replacement of a full leaf.
 */
#include "index/b3tree/operations.h"
#include "index/b3tree/repack.h"
#include "index/b3tree/run.h"
#include "index/b3tree/trail.h"

/* A search this deep in a leaf is probably on the list that sorted keys make. */
#define LIST_DEPTH 8

/* Where a new node hangs. */
typedef struct Hook
{
	uint32_t parent; /* BEFORE_NODES in an empty leaf */
	bool right;
	uint32_t successor; /* zero if there is none */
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
	uint32_t successor = 0;
	uint32_t right = 0;
	int depth = 0;

	for (uint32_t next = leaf_root(leaf); next != 0; next = leaf_step(leaf, parent, right))
	{
		if (!node_side(search, leaf, 0, parent, next, &right))
			return bad_link(tree, leaf);
		parent = ++depth == LIST_DEPTH ? skip_list(search, leaf, next, right) : next;
		successor = choose_side(parent, successor, right);
	}
	*hook = (Hook){parent, right != 0, successor};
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

/* Is the hook to the right of the leaf's latest node? */
static inline bool
follows_latest(const Tree *tree, const Page *leaf, const Hook *hook, uint32_t used)
{
	uint64_t word;
	B3Key parent;

	return hook->right && node_read(tree, leaf, 0, BEFORE_NODES, hook->parent, &parent, &word) &&
		   hook->parent + node_size(0, &parent) == used;
}

/* One attempt at an insert. */
typedef struct Attempt
{
	const Tree *tree;
	const B3Key *key;
	const B3Place *place;
	Trail *trail;
	uint64_t commits;
	bool done;
	Path *path;
} Attempt;

static PoolStatus
insert_locked(Attempt *attempt)
{
	const Tree *tree = attempt->tree;
	const Path *path = attempt->path;
	Page *leaf = path->steps[0].page;
	uint32_t used = page_used(tree, leaf);
	Hook hook;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_PAGE, link_offset(path->steps[0].link)));
	if (leaf->retired)
		return POOL_OK;
	POOL_TRY(find_hook(tree, leaf, attempt->place, &hook));
	if (used <= hook.parent || used < run_head(leaf)->end)
		return page_damaged(tree, leaf, "has a wrong count of used bytes");
	if (used + node_size(0, attempt->key) > tree->page_size)
		return leaf_replace(tree, path, &hook, attempt->key, &attempt->done);
	if (follows_latest(tree, leaf, &hook, used))
		POOL_TRY(trail_leave(attempt->trail, tree, path, attempt->commits, used, hook.successor));
	leaf_add_node(tree, leaf, used, &hook, attempt->key);
	attempt->done = true;
	return POOL_OK;
}

/* As long as the trail's node has no right child, no node has come between it and its successor. */
static bool
insert_on_trail(const Tree *tree, Trail *trail, const B3Place *place, const B3Key *key)
{
	Page *leaf = trail_follow(trail, tree, place);
	uint32_t used;
	bool fits;

	if (leaf == NULL)
		return false;
	pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(trail->leaf));
	used = page_used(tree, leaf);
	fits = !leaf->retired && used > trail->node && used + node_size(0, key) <= tree->page_size &&
		   leaf_step(leaf, trail->node, UINT32_MAX) == 0;
	if (fits)
	{
		leaf_add_node(tree, leaf, used, &(Hook){.parent = trail->node, .right = true}, key);
		trail->node = used;
	}
	pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(trail->leaf));
	trail->lives = fits ? TRAIL_LIVES : 0;
	return fits;
}

static ALWAYS_INLINE PoolStatus
find_leaf(Attempt *attempt)
{
	const Tree *tree = attempt->tree;
	const Page *leaf;
	uint32_t used;

	attempt->commits = commits_seen(tree);
	POOL_TRY(path_find_for_insert(tree, attempt->place, attempt->path));
	leaf = attempt->path->steps[0].page;
	used = page_used(tree, leaf);
	leaf_prefetch_nodes(leaf, run_head(leaf)->end, used);
	__builtin_prefetch((const char *) leaf + used, 1);
	return POOL_OK;
}

/* A path that was found earlier in this epoch may be stale, as any may by the time of the lock. */
static PoolStatus
insert_key(Attempt *attempt, bool has_path)
{
	const Tree *tree = attempt->tree;
	Trail *trail = attempt->trail;
	Link retired = 0;

	if (b3_body_size(attempt->key->body) > B3_MAX_BODY(tree->page_size))
		return pool_fail(tree->pool, POOL_REJECTED, "the key is too long for a page");
	attempt->done = trail->lives > 0 && insert_on_trail(tree, trail, attempt->place, attempt->key);
	trail->hits = trail->hits << 1 | attempt->done;
	for (; !attempt->done; has_path = false)
	{
		const PathStep *leaf = &attempt->path->steps[0];
		PoolStatus status;

		if (!has_path)
			POOL_TRY(find_leaf(attempt));
		await_durable_links(tree);
		pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
		status = insert_locked(attempt);
		pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
		POOL_TRY(status);
		if (!attempt->done)
			POOL_TRY(path_note_retired(tree, attempt->path, 0, &retired));
	}
	return POOL_OK;
}

PoolStatus
b3tree_insert(PoolIndex *index, const IndexEntry *entry)
{
	Tree tree = tree_of(index);
	B3Key key = b3_key_of(entry);
	B3Place place = b3_place_after(tree.shape, &key);
	Path path;
	Attempt attempt = {
		.tree = &tree, .key = &key, .place = &place, .trail = trail_of(index), .path = &path};

	CORE_ASSERT(pool_is_entered(index->pool));
	return insert_key(&attempt, false);
}

/* Where most keys follow the trail, a descent for each would be wasted. */
static PoolStatus
insert_together(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	Tree tree = tree_of(index);
	Trail *trail = trail_of(index);
	bool descends = __builtin_popcount(trail->hits) < TRAIL_WORTHWHILE_HITS;
	uint64_t commits = commits_seen(&tree);
	B3Place places[B3_INSERTS_TOGETHER];
	B3Key keys[B3_INSERTS_TOGETHER];
	Path paths[B3_INSERTS_TOGETHER];

	if (count == 0)
		return POOL_OK;
	for (uint32_t i = 0; i < count; i++)
	{
		keys[i] = b3_key_of(&entries[i]);
		places[i] = b3_place_after(tree.shape, &keys[i]);
	}
	if (descends)
		POOL_TRY(paths_find_for_inserts(&tree, places, count, paths));
	for (uint32_t i = 0; i < count; i++)
	{
		Attempt attempt = {.tree = &tree,
						   .key = &keys[i],
						   .place = &places[i],
						   .trail = trail,
						   .commits = commits,
						   .path = &paths[descends ? i : 0]};

		POOL_TRY(insert_key(&attempt, descends));
	}
	return POOL_OK;
}

PoolStatus
b3tree_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	CORE_ASSERT(pool_is_entered(index->pool));
	for (uint32_t first = 0; first < count; first += B3_INSERTS_TOGETHER)
	{
		uint32_t left = count - first;

		POOL_TRY(insert_together(index, entries + first,
								 left < B3_INSERTS_TOGETHER ? left : B3_INSERTS_TOGETHER));
	}
	return POOL_OK;
}
