/*
 * Best-first search (Hjaltason and Samet, 1999), between a floor and a ceiling.
 *
 * Nodes and keys are pruned by a measure that is cheap and grows with distance: for the Euclidean
 * order its square.  The caller's distance() alone decides the order.
 */
#include "index/fbrtree/nearest.h"

/* Twice what the interface allows distance(), and so far more than the measures' own rounding. */
#define RELATIVE_SLACK 2e-9

/* Squares of distances between these neither overflow nor lose precision. */
#define TINY_DISTANCE 1e-150
#define HUGE_DISTANCE 1e150

#define MASK_BITS 64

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
	bool prunes;  /* target and keys are finite */
	double inner; /* all that is nearer than this measure is at or before the floor */
	double outer; /* all that is further is after the ceiling */
	uint32_t pending_count;
} Walk;

static bool
is_by_coordinate(FbrOrder order)
{
	return order == FBR_ASCENDING || order == FBR_DESCENDING;
}

/* The measure of the nearest point of a box, or of the furthest. */
static ALWAYS_INLINE double
measure_box(const FbrQuery *query, FbrOrder order, int dimensions, const double *low,
			const double *high, bool furthest)
{
	const double *target_high = query->target + dimensions;
	double measure = 0;
	double pad = 0;

	if (order == FBR_ASCENDING)
		return furthest ? high[query->axis] : low[query->axis];
	if (order == FBR_DESCENDING)
		return furthest ? -low[query->axis] : -high[query->axis];
	if (high != low && query->extent_slack > 0)
		pad = query->extent_slack * box_margin(low, dimensions);
	for (int axis = 0; axis < dimensions; axis++)
	{
		double gap =
			furthest
				? greater(high[axis] - query->target[axis], target_high[axis] - low[axis]) + pad
				: greater(greater(low[axis] - target_high[axis], query->target[axis] - high[axis]) -
							  pad,
						  0);

		if (order == FBR_CHEBYSHEV)
			measure = greater(gap, measure);
		else
			measure += order == FBR_EUCLIDEAN ? gap * gap : gap;
	}
	return measure;
}

static ALWAYS_INLINE uint64_t
measure_as(const Walk *walk, FbrOrder order, int dimensions, int length, const double *items,
		   uint64_t slots, double *measures)
{
	const FbrQuery *query = walk->round->query;
	double outer = walk->outer;
	uint64_t kept = 0;

	FOR_EACH_SLOT(slot, slots)
	{
		const double *low = items + slot * (length + 1);
		double measure =
			measure_box(query, order, dimensions, low, key_high(low, length, dimensions), false);

		measures[slot] = measure;
		kept |= (uint64_t) (measure <= outer) << slot;
	}
	FOR_EACH_SLOT(slot, walk->inner > -INFINITY ? kept : 0)
	{
		const double *low = items + slot * (length + 1);

		if (measure_box(query, order, dimensions, low, key_high(low, length, dimensions), true) <
			walk->inner)
			kept &= ~slot_bit(slot);
	}
	return kept;
}

/* Measures some items, and gives those that may reach between the floor and the ceiling. */
static uint64_t
measure_items(const Walk *walk, int length, const double *items, uint64_t slots, double *measures)
{
	int dimensions = walk->search.window.tree->dimensions;
	FbrOrder order = walk->round->query->order;

	if (!walk->prunes)
	{
		FOR_EACH_SLOT(slot, slots)
			measures[slot] = 0;
		return slots;
	}
	if (order == FBR_EUCLIDEAN && dimensions == 2)
		return length == 2 ? measure_as(walk, FBR_EUCLIDEAN, 2, 2, items, slots, measures)
						   : measure_as(walk, FBR_EUCLIDEAN, 2, 4, items, slots, measures);
	if (order == FBR_EUCLIDEAN)
		return measure_as(walk, FBR_EUCLIDEAN, dimensions, length, items, slots, measures);
	return measure_as(walk, order, dimensions, length, items, slots, measures);
}

static double
place_distance(Place place)
{
	return rank_value((uint64_t) (place >> 64));
}

static double
outer_measure(const FbrQuery *query, Place ceiling)
{
	double distance = place_distance(ceiling);

	if (is_by_coordinate(query->order))
		return isnan(distance) ? INFINITY : distance;
	distance = (greater(distance, 0) + query->slack + TINY_DISTANCE) * (1 + RELATIVE_SLACK);
	if (isnan(place_distance(ceiling)) || !(distance < HUGE_DISTANCE))
		return INFINITY;
	return query->order == FBR_EUCLIDEAN ? distance * distance : distance;
}

static double
inner_measure(const FbrQuery *query, Place floor)
{
	/* A floor among the NaNs lies past every number. */
	double distance = lesser(place_distance(floor), INFINITY);

	if (floor == 0 || is_by_coordinate(query->order))
		return floor == 0 ? -INFINITY : distance;
	distance = (lesser(distance, HUGE_DISTANCE) - query->slack) * (1 - RELATIVE_SLACK);
	if (!(distance > TINY_DISTANCE))
		return -INFINITY;
	return query->order == FBR_EUCLIDEAN ? distance * distance : distance;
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
	if (walk->prunes)
		walk->outer = outer_measure(round->query, round->ceiling);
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

	FOR_EACH_SLOT(slot, measure_items(walk, tree->leaf.length, items, slots, measures))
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
	slots = measure_items(walk, tree->inner.length, view.node->items, slots, measures);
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
		near |= (uint64_t) (measures[slot] <= walk->outer) << slot;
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
	walk.prunes = tree->kind != TREE_UNBOUNDED &&
				  (is_by_coordinate(query->order) || all_finite(query->target, tree->inner.length));
	walk.inner = inner_measure(query, round->floor);
	walk.outer = walk.prunes ? outer_measure(query, round->ceiling) : INFINITY;
	walk.pending_count = 0;
	fbr_window_init(&walk.search.window, tree, query->least, query->most);

	if (root.link != 0)
		POOL_TRY(visit(&walk, (Pending){0, root.link, root.level}, true));
	while (walk.pending_count > 0)
	{
		Pending *heap = round->frontier->data;
		Pending node = heap_pop(heap, &walk.pending_count);

		if (node.measure > walk.outer)
			break;
		node_prefetch(tree, node.link, node.level);
		if (node.level == 0 && walk.pending_count > 0 && heap[0].measure <= walk.outer)
			node_prefetch(tree, heap[0].link, heap[0].level);
		POOL_TRY(visit(&walk, node, false));
	}

	/* They were copied before the tree was searched, and now the ceiling rules most of them out. */
	if (listed != NULL)
		fbr_search_listed(&walk.search, tree, listed);
	return POOL_OK;
}
