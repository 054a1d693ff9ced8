/*
 * Best-first search, between a floor and a ceiling.
 */
#include "index/fbrtree/nearest.h"

#include "index/fbrtree/measure.h"

/* A node may lie at exactly the ceiling's distance if its measure is at least this share of that.
 */
#define TIE_SHARE 0.99

typedef struct Pending
{
	double measure;
	Link link;
	int level;
} Pending;

typedef struct Walk
{
	Search search; /* first, so that it can be cast */
	Round *round;
	Band band;
	uint32_t pending_count;
} Walk;

static double
place_distance(Place place)
{
	return rank_value((uint64_t) (place >> 64));
}

/* Selecting takes time in proportion to the candidates, so it waits for a share of new ones. */
static void
lower_ceiling(Walk *walk)
{
	Round *round = walk->round;

	if (round->candidates->count <=
		round->wanted + (round->ceiling == PLACE_LAST ? 0 : round->wanted / 4))
		return;
	round->ceiling = fbr_candidates_keep(round->candidates, round->wanted);
	fbr_band_end_at(&walk->band, place_distance(round->ceiling));
}

static void
take_items(Search *search, const double *items, uint64_t slots)
{
	Walk *walk = (Walk *) search;
	Round *round = walk->round;
	const Tree *tree = search->window.tree;
	Candidate *candidates = candidates_reserve(round->candidates, tree->pool->host, MASK_BITS);
	uint32_t count = round->candidates->count;
	double measures[MASK_BITS];

	FOR_EACH_SLOT(slot, fbr_band_slots(&walk->band, items, tree->leaf.length, slots, measures))
	{
		const double *key = items + slot * tree->leaf.stride;
		Candidate candidate = {item_row(key, tree->leaf.length), 0, key};

		if (word_set_has(round->skipped, candidate.row))
			continue;
		candidate.rank = rank_of(round->query->distance(round->query, key));
		candidates[count] = candidate;
		count += (place_of(&candidate) > round->floor) & (place_of(&candidate) <= round->ceiling);
	}
	round->candidates->count = count;
	round->examined += (uint64_t) __builtin_popcountll(slots);
	lower_ceiling(walk);
}

/* Among equals the lowest comes first, so that the ceiling falls soon and the heap stays small. */
static inline bool
comes_first(Pending a, Pending b)
{
	return (a.measure < b.measure) | ((a.measure == b.measure) & (a.level < b.level));
}

static inline void
heap_lift(Pending *heap, uint32_t hole, Pending node)
{
	for (; hole > 0 && comes_first(node, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
		heap[hole] = heap[(hole - 1) / 2];
	heap[hole] = node;
}

static Pending
heap_pop(Pending *heap, uint32_t *count)
{
	Pending first = heap[0];
	uint32_t hole = 0;

	--*count;
	for (uint32_t child = 1; child < *count; hole = child, child = 2 * child + 1)
	{
		child += comes_first(heap[child + 1], heap[child]) & (child + 1 < *count);
		heap[hole] = heap[child];
	}
	heap_lift(heap, hole, heap[*count]);
	return first;
}

static Pending
pending_child(const Tree *tree, const View *view, int level, const double *measures, uint64_t slot)
{
	return (Pending){measures[slot], item_child(tree, view_item(view, slot))->link, level - 1};
}

static uint64_t
nearest_slot(const double *measures, uint64_t slots)
{
	uint64_t nearest = (uint64_t) __builtin_ctzll(slots);
	double least = INFINITY;

	FOR_EACH_SLOT(slot, slots)
	{
		nearest = measures[slot] < least ? slot : nearest;
		least = lesser(measures[slot], least);
	}
	return nearest;
}

static bool
is_one_point(const double *box, int dimensions)
{
	for (int axis = 0; axis < dimensions; axis++)
		if (box[axis] != box[dimensions + axis])
			return false;
	return true;
}

/*
 * Drops the children that hold nothing nearer than the ceiling, though they may hold ties with it.
 * The margins of a measure cannot tell that.  We know it only if all of a child's keys are one
 * point, or if the ceiling is at zero.
 */
static uint64_t
cut_ties(Walk *walk, const View *view, const double *measures, uint64_t slots)
{
	Round *round = walk->round;
	double ceiling = place_distance(round->ceiling);
	uint64_t cut = ceiling == 0 ? slots : 0;

	FOR_EACH_SLOT(slot, slots & ~cut)
		if (UNLIKELY(measures[slot] >= TIE_SHARE * walk->band.outer) &&
			is_one_point(view_item(view, slot), walk->band.dimensions) &&
			round->query->distance(round->query, view_item(view, slot)) >= ceiling)
			cut |= slot_bit(slot);
	round->has_cut_ties |= cut != 0;
	return slots & ~cut;
}

/* A probe goes straight down to one leaf, whose ceiling then keeps most nodes out of the heap. */
static PoolStatus
visit(Walk *walk, Pending node, bool probes)
{
	const Tree *tree = walk->search.window.tree;
	double measures[MASK_BITS];
	uint64_t near = 0;
	Pending *heap;
	uint64_t slots;
	View view;

	POOL_TRY(count_visit(tree, &walk->search.visits));
	POOL_TRY(view_link(tree, node.link, node.level, &view));
	slots = fbr_window_slots(&walk->search.window, &view, node.level);
	if (node.level == 0)
	{
		take_items(&walk->search, view.node->items, slots);
		return POOL_OK;
	}
	slots = fbr_band_slots(&walk->band, view.node->items, tree->inner.length, slots, measures);
	if (probes && slots != 0)
	{
		uint64_t nearest = nearest_slot(measures, slots);
		Pending child = pending_child(tree, &view, node.level, measures, nearest);

		slots &= ~slot_bit(nearest);
		node_prefetch(tree, child.link, child.level);
		if (child.level == 0 && slots != 0)
			node_prefetch(
				tree, pending_child(tree, &view, 1, measures, nearest_slot(measures, slots)).link,
				0);
		POOL_TRY(visit(walk, child, true));
	}
	FOR_EACH_SLOT(slot, slots)
		near |= (uint64_t) (measures[slot] <= walk->band.outer) << slot;
	if (walk->round->may_cut_ties && walk->band.outer < INFINITY)
		near = cut_ties(walk, &view, measures, near);
	if (UNLIKELY(walk->pending_count >= walk->round->frontier_limit))
	{
		/* The order of visits decides only how soon the ceiling falls, not what is found. */
		FOR_EACH_SLOT(slot, near)
			if (measures[slot] <= walk->band.outer)
				POOL_TRY(
					visit(walk, pending_child(tree, &view, node.level, measures, slot), false));
		return POOL_OK;
	}
	heap = array_reserve(walk->round->frontier, tree->pool->host,
						 ((size_t) walk->pending_count + MAX_SLOTS) * sizeof(Pending));
	FOR_EACH_SLOT(slot, near)
		heap_lift(heap, walk->pending_count++,
				  pending_child(tree, &view, node.level, measures, slot));
	return POOL_OK;
}

PoolStatus
fbr_round_search(Round *round, const Tree *tree, const Listed *listed)
{
	const FbrQuery *query = round->query;
	Root root = tree_root(tree);
	Walk walk;

	if (root.link == 0 && listed == NULL)
		return POOL_OK;
	walk.search.take = take_items;
	walk.search.visits = 0;
	walk.round = round;
	walk.band = fbr_band_of(query, tree);
	if (round->floor != 0)
		fbr_band_begin_at(&walk.band, place_distance(round->floor));
	fbr_band_end_at(&walk.band, place_distance(round->ceiling));
	walk.pending_count = 0;
	fbr_window_init(&walk.search.window, tree, query->least, query->most);

	if (root.link != 0)
		POOL_TRY(visit(&walk, (Pending){0, root.link, root.level}, true));
	while (walk.pending_count > 0)
	{
		Pending *heap = round->frontier->data;
		Pending node = heap_pop(heap, &walk.pending_count);

		if (node.measure > walk.band.outer)
			break;
		node_prefetch(tree, node.link, node.level);
		if (node.level == 0 && walk.pending_count > 0 && heap[0].measure <= walk.band.outer)
			node_prefetch(tree, heap[0].link, heap[0].level);
		POOL_TRY(visit(&walk, node, false));
	}

	/* They were copied before the tree was searched, and now the ceiling rules most of them out. */
	if (listed != NULL)
		fbr_search_listed(&walk.search, tree, listed);
	return POOL_OK;
}
