/*
 * The in-place split, and search under shared locks.
 */
#include "fbrtree_rivals.h"

#include <pthread.h>

#include "index/fbrtree/operations.h"
#include "index/fbrtree/search.h"
#include "support.h"

/* The paper marks a splitting node by version zero.  Any other bit of the word costs the same. */
#define STATE_SPLITTING STATE_RETIRED

static void
commit_state(const Tree *tree, Node *node, uint64_t state)
{
	atomic_store_explicit(&node->state, state, memory_order_release);
	pool_persist(tree->pool, &node->state, sizeof(state));
}

/* The log is a line of the header that the tree does not otherwise use. */
static void
write_log(const Tree *tree, Link splitting)
{
	_Atomic uint64_t *log = &pool_header(tree->pool)->live.words[LIVE_EMPTY_LISTS];

	atomic_store_explicit(log, splitting, memory_order_release);
	pool_persist(tree->pool, log, sizeof(*log));
}

static void
fill_hole(const Tree *tree, const View *view, const double *item)
{
	int slot = __builtin_ctzll(~view->live);
	size_t size = (size_t) view->stride * sizeof(double);

	pool_persist(tree->pool, memcpy(view_item(view, slot), item, size), size);
	commit_state(tree, view->node,
				 (node_state(view->node) | slot_bit(slot)) +
					 ((uint64_t) (slot == view->used) << STATE_VERSION_SHIFT));
}

static PoolStatus add_in_place(const Tree *tree, Path *path, int level, const double *item);

/* Makes the path's node and its new sibling the children of the parent, or of a new root. */
static PoolStatus
link_sibling(const Tree *tree, Path *path, int level, const double *sibling)
{
	double own[MAX_STRIDE];
	double root[MAX_STRIDE];

	fbr_node_box(tree, &path->steps[level].view, level, own);
	*item_child(tree, own) = (Child){.link = path->steps[level].link};
	if (level < path->top)
	{
		/* The paper shrinks the box last, but then a parent that splits has used the old one. */
		fbr_store_under_readers(path_item(path, level), own, tree->inner.length);
		return add_in_place(tree, path, level + 1, sibling);
	}
	POOL_TRY(
		fbr_node_write(tree, BLOCK_ADDS, level + 1, (const double *[]){own, sibling}, 2, root));
	pool_fence(tree->pool);
	tree_commit_root(tree, (Root){item_child(tree, root)->link, level + 1});
	return POOL_OK;
}

static PoolStatus
split_in_place(const Tree *tree, Path *path, int level, const double *item)
{
	View *view = &path->steps[level].view;
	uint64_t state = node_state(view->node);
	const double *items[MAX_SPLIT_ITEMS];
	double sibling[MAX_STRIDE];
	Fineness fineness;
	int first = 0;
	int end = 0;
	int cut;

	FOR_EACH_SLOT(slot, view->live)
		items[end++] = view_item(view, slot);
	items[end++] = item;
	fineness = fbr_path_fineness(tree, path, level, item);
	cut = fbr_choose_split(tree, level, &fineness, items, end);

	/* The part with the new item moves out. */
	for (int i = cut; i < end; i++)
		first = items[i] == item ? cut : first;
	end = first == 0 ? cut : end;
	for (int i = first; i < end; i++)
		if (items[i] != item)
			state &= ~slot_bit((uint64_t) ((items[i] - view->node->items) / view->stride));
	view->live = state & STATE_BITMAP;

	POOL_TRY(fbr_node_write(tree, BLOCK_ADDS, level, items + first, end - first, sibling));
	write_log(tree, path->steps[level].link);
	commit_state(tree, view->node, state | STATE_SPLITTING);
	POOL_TRY(link_sibling(tree, path, level, sibling));
	commit_state(tree, view->node, state);
	write_log(tree, 0);
	return POOL_OK;
}

static bool
is_full(const Tree *tree, const Path *path, int level)
{
	return __builtin_popcountll(path->steps[level].view.live) == format_at(tree, level)->slots;
}

static PoolStatus
add_in_place(const Tree *tree, Path *path, int level, const double *item)
{
	if (is_full(tree, path, level))
		return split_in_place(tree, path, level, item);
	fill_hole(tree, &path->steps[level].view, item);
	return POOL_OK;
}

PoolStatus
in_place_insert(PoolIndex *index, const IndexEntry *entry)
{
	Tree tree = fbr_tree_of(index, TREE_FINITE);
	double item[MAX_STRIDE];
	double box[FBR_MAX_KEY_LENGTH];
	bool changes_parent;
	PoolStatus status;
	Path path;

	if (tree_root(&tree).link == 0)
		return fbrtree_ops.insert(index, entry);
	POOL_TRY(fbr_item_of(index, entry, item, &tree.kind));
	box_clear(box, tree.dimensions);
	box_add_item(box, &tree, 0, item);
	POOL_TRY(fbr_descend(&tree, tree_root(&tree), box, &path));
	pool_lock(tree.pool, POOL_LOCK_PAGE, link_offset(path.steps[0].link));
	changes_parent = is_full(&tree, &path, 0) ||
					 (path.top > 0 && !box_contains(path_item(&path, 0), tree.dimensions, box));
	if (changes_parent)
	{
		structure_lock(tree.pool);
		fbr_enlarge(&tree, &path, box);
	}
	status = add_in_place(&tree, &path, 0, item);
	if (changes_parent)
		structure_unlock(tree.pool);
	pool_unlock(tree.pool, POOL_LOCK_PAGE, link_offset(path.steps[0].link));
	return status;
}

/* All zeros is an unlocked one on Linux.  Inner nodes share the structure lock, as for writers. */
static struct
{
	_Alignas(CACHE_LINE) pthread_rwlock_t lock;
} shared_locks[POOL_LOCK_CLASSES][POOL_LOCK_STRIPES];

static void
lock_exclusive(PoolLockClass lock_class, uint32_t stripe)
{
	pthread_rwlock_wrlock(&shared_locks[lock_class][stripe].lock);
}

static void
unlock(PoolLockClass lock_class, uint32_t stripe)
{
	pthread_rwlock_unlock(&shared_locks[lock_class][stripe].lock);
}

void
use_shared_locks(PoolHost *host)
{
	host->lock = lock_exclusive;
	host->unlock = unlock;
}

static uint64_t
count_below(const Window *window, Link link, int level, bool locks)
{
	const Tree *tree = window->tree;
	PoolLockClass lock_class = level == 0 ? POOL_LOCK_PAGE : POOL_LOCK_STRUCTURE;
	uint32_t stripe = pool_stripe(tree->pool, level == 0 ? link_offset(link) : 0);
	uint64_t count = 0;
	uint64_t matches;
	View view;

	if (locks)
		pthread_rwlock_rdlock(&shared_locks[lock_class][stripe].lock);
	CHECK_OK(tree->pool, view_link(tree, link, level, &view));
	matches = fbr_window_slots(window, &view, level);
	if (locks)
		unlock(lock_class, stripe);
	if (level == 0)
		return (uint64_t) __builtin_popcountll(matches);
	FOR_EACH_SLOT(slot, level <= 2 ? matches : 0)
		node_prefetch(tree, item_child(tree, view_item(&view, slot))->link, level - 1);
	FOR_EACH_SLOT(slot, matches)
		count +=
			count_below(window, item_child(tree, view_item(&view, slot))->link, level - 1, locks);
	return count;
}

uint64_t
count_matches(const PoolIndex *index, const FbrQuery *query, bool locks)
{
	Tree tree = fbr_tree_of(index, TREE_FINITE);
	Root root = tree_root(&tree);
	Window window;

	fbr_window_init(&window, &tree, query->least, query->most);
	return count_below(&window, root.link, root.level, locks);
}
