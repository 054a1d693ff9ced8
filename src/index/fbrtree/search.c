/*
 * Depth-first searches.
 */
#include "index/fbrtree/search.h"

/* So many of a node's matching children are being fetched while one is searched. */
#define PREFETCH_AHEAD 4

const double fbr_nulls_least[1] = {-INFINITY};
const double fbr_nulls_most[1] = {INFINITY};

/* Both corners of a key lie in its node's box, so the stricter of their bounds applies to that. */
void
fbr_window_init(Window *window, const Tree *tree, const double *least, const double *most)
{
	int dimensions = tree->dimensions;
	int high = tree->leaf.length - dimensions;

	window->tree = tree;
	window->least = least;
	window->most = most;
	window->is_open = true;
	window->is_shut = false;
	for (int i = 0; i < tree->leaf.length; i++)
		window->is_shut |= least[i] > most[i];
	for (int axis = 0; axis < dimensions; axis++)
	{
		window->reach[axis] = lesser(most[axis], most[high + axis]);
		window->reach[dimensions + axis] = greater(least[axis], least[high + axis]);
		window->is_open &=
			window->reach[axis] == INFINITY && window->reach[dimensions + axis] == -INFINITY;
	}
}

uint64_t
fbr_window_slots(const Window *window, const View *view, int level)
{
	const Tree *tree = window->tree;
	const double *items = view->node->items;
	uint64_t matches;

	if (window->is_open)
		return view->live;
	if (window->is_shut && tree->kind != TREE_UNBOUNDED)
		return 0;
	if (level > 0)
		return view->live & fbr_boxes_reaching(items, view->used, tree->dimensions, window->reach);
	matches = fbr_items_within(items, view->used, tree->leaf.length, window->least, window->most);
	if (tree->kind == TREE_UNBOUNDED)
		FOR_EACH_SLOT(slot, view->live)
			if (key_is_apart(view_item(view, slot), tree->leaf.length, tree->dimensions))
				matches |= slot_bit(slot);
	return view->live & matches;
}

static PoolStatus
search_node(Search *search, Link link, int level)
{
	const Tree *tree = search->window.tree;
	uint64_t matches;
	uint64_t unfetched;
	View view;

	POOL_TRY(count_visit(tree, &search->visits));
	POOL_TRY(view_link(tree, link, level, &view));
	matches = fbr_window_slots(&search->window, &view, level);
	if (level == 0)
	{
		if (matches != 0)
			search->take(search, view.node->items, matches);
		return POOL_OK;
	}

	/* Nodes further up are few, and stay in the cache. */
	unfetched = level <= 2 ? matches : 0;
	for (int ahead = 0; matches != 0 && !search->stopped; matches &= matches - 1, ahead--)
	{
		for (; unfetched != 0 && ahead < PREFETCH_AHEAD; unfetched &= unfetched - 1, ahead++)
			node_prefetch(tree, first_child(tree, &view, unfetched), level - 1);
		POOL_TRY(search_node(search, first_child(tree, &view, matches), level - 1));
	}
	return POOL_OK;
}

PoolStatus
fbr_search_tree(Search *search, const Tree *tree, const double *least, const double *most)
{
	Root root = tree_root(tree);

	if (root.link == 0 || search->stopped)
		return POOL_OK;
	fbr_window_init(&search->window, tree, least, most);
	search->visits = 0;
	return search_node(search, root.link, root.level);
}

void
fbr_search_listed(Search *search, const Tree *tree, const Listed *listed)
{
	search->window.tree = tree;
	for (uint32_t first = 0; first < listed->count; first += MASK_BITS)
		search->take(search, (const double *) listed->items.data + first * tree->leaf.stride,
					 listed->count - first >= MASK_BITS ? UINT64_MAX
														: slot_bit(listed->count - first) - 1);
}

typedef struct Lookup
{
	Search search; /* first, so that it can be cast */
	const double *item;
	double least[FBR_MAX_KEY_LENGTH];
	double most[FBR_MAX_KEY_LENGTH];
} Lookup;

static void
stop_at_item(Search *search, const double *items, uint64_t matches)
{
	const Format *leaf = &search->window.tree->leaf;
	const double *wanted = ((const Lookup *) search)->item;

	FOR_EACH_SLOT(slot, matches)
	{
		const double *item = items + slot * leaf->stride;

		search->stopped |= item_row(item, leaf->length) == item_row(wanted, leaf->length) &&
						   memcmp((const char *) item, (const char *) wanted,
								  (size_t) leaf->length * sizeof(double)) == 0;
	}
}

static PoolStatus
look_up(const Tree *tree, const double *item, bool in_lists, bool *found)
{
	Lookup lookup = {.search.take = stop_at_item, .item = item};
	PoolStatus status = POOL_OK;

	for (int i = 0; i < tree->leaf.length; i++)
	{
		lookup.least[i] = isnan(item[i]) ? -INFINITY : item[i];
		lookup.most[i] = isnan(item[i]) ? INFINITY : item[i];
	}
	if (in_lists)
	{
		Listed listed = {0};

		status = fbr_futures_read(tree, lookup.least, lookup.most, &listed);
		fbr_search_listed(&lookup.search, tree, &listed);
		array_release(&listed.items, tree->pool->host);
	}
	if (status == POOL_OK)
		status = fbr_search_tree(&lookup.search, tree, lookup.least, lookup.most);
	*found = lookup.search.stopped;
	return status;
}

PoolStatus
fbr_tree_holds(const Tree *tree, const double *item, bool *found)
{
	return look_up(tree, item, false, found);
}

PoolStatus
fbr_index_holds(const Tree *tree, const double *item, bool *found)
{
	return look_up(tree, item, tree->kind == TREE_FINITE, found);
}

typedef struct Pass
{
	Search search; /* first, so that it can be cast */
	Tree tree;
	FbrVisitor visit;
	void *context;
	WordSet shown; /* the rows that were in the lists */
	Listed listed;
} Pass;

static void
show_matches(Search *search, const double *items, uint64_t matches)
{
	const Pass *pass = (const Pass *) search;
	const Tree *tree = search->window.tree;
	FbrMatch shown[MASK_BITS];
	uint32_t count = 0;

	FOR_EACH_SLOT(slot, matches)
	{
		const double *item = items + slot * tree->leaf.stride;

		shown[count] = (FbrMatch){.row = item_row(item, tree->leaf.length),
								  .key = tree->kind == TREE_NULLS ? NULL : item};
		count += !word_set_has(&pass->shown, shown[count].row);
	}
	if (count > 0)
		pass->visit(pass->context, shown, count);
}

static PoolStatus
show_values(Pass *pass, const PoolIndex *index, const FbrQuery *query)
{
	Tree *tree = &pass->tree;

	*tree = fbr_tree_of(index, TREE_FINITE);
	POOL_TRY(fbr_futures_read(tree, query->least, query->most, &pass->listed));
	fbr_search_listed(&pass->search, tree, &pass->listed);
	for (size_t i = 0; i < pass->listed.count; i++)
		fbr_word_set_add(&pass->shown, tree->pool->host,
						 item_row((const double *) pass->listed.items.data + i * tree->leaf.stride,
								  tree->leaf.length));
	POOL_TRY(fbr_search_tree(&pass->search, tree, query->least, query->most));
	tree->kind = TREE_UNBOUNDED;
	return fbr_search_tree(&pass->search, tree, query->least, query->most);
}

PoolStatus
fbrtree_search(const PoolIndex *index, const FbrQuery *query, FbrVisitor visit, void *context)
{
	Pass pass = {.search.take = show_matches, .visit = visit, .context = context};
	PoolStatus status;

	CORE_ASSERT(pool_is_entered(index->pool));
	status = query->values ? show_values(&pass, index, query) : POOL_OK;
	array_release(&pass.listed.items, index->pool->host);
	array_release(&pass.shown.table, index->pool->host);
	pass.shown.count = 0;
	if (status == POOL_OK && query->nulls)
	{
		pass.tree = fbr_tree_of(index, TREE_NULLS);
		status = fbr_search_tree(&pass.search, &pass.tree, fbr_nulls_least, fbr_nulls_most);
	}
	return status;
}
