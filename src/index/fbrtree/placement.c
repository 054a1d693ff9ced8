/*
 * Choosing a child, and choosing a split.  Three ideas are those of the revised R*-tree: going by
 * margins, weighing the overlap that a child's growth would add, and splitting off centre where a
 * node grows to one side.
 */
#include "index/fbrtree/placement.h"

#include <float.h>

/* Neither part of a split is smaller than this share. */
#define LEAST_SHARE 0.25

/* Overlap in a split counts so many times as much as margin.  Less lets upper levels blur. */
#define OVERLAP_WEIGHT 4

/* Where items arrive in order, the split aims this far off the middle, as a share of them. */
#define TREND_SHIFT 0.4

/* A split that misses its aim by a share s counts as 1 + MISS_PENALTY s² times as bad. */
#define MISS_PENALTY 1.0

/* So many children are weighed for a box that none holds.  More give no better tree. */
#define CHILDREN_TRIED 4

/* The margin of what two boxes share. */
static ALWAYS_INLINE double
overlap_of(const double *a, const double *b, int dimensions)
{
	double overlap = 0;
	bool touch = true;

	for (int axis = 0; axis < dimensions; axis++)
	{
		double side =
			lesser(a[dimensions + axis], b[dimensions + axis]) - greater(a[axis], b[axis]);

		touch &= side >= 0;
		overlap += side;
	}
	return touch ? overlap : 0;
}

/* How much more a child would overlap its siblings if it took a box.  Notes which of them. */
static ALWAYS_INLINE double
added_overlap(const View *view, int dimensions, int slot, const double *box, uint64_t *crossed)
{
	const double *child = view_item(view, slot);
	double grown[FBR_MAX_KEY_LENGTH];
	double reach[FBR_MAX_KEY_LENGTH];
	double added = 0;

	for (int axis = 0; axis < dimensions; axis++)
	{
		int high = dimensions + axis;

		grown[axis] = reach[high] = lesser(child[axis], box[axis]);
		grown[high] = reach[axis] = greater(child[high], box[high]);
	}
	FOR_EACH_SLOT(other, view->live & ~slot_bit(slot) &
							 fbr_boxes_reaching(view->node->items, view->used, dimensions, reach))
	{
		double more = overlap_of(grown, view_item(view, other), dimensions) -
					  overlap_of(child, view_item(view, other), dimensions);

		added += more;
		*crossed |= (uint64_t) (more > 0) << other;
	}
	return added;
}

/* Of some children, the one that must grow least to take a box, or without one the smallest. */
static ALWAYS_INLINE int
cheapest_child(const View *view, int dimensions, uint64_t slots, const double *box)
{
	int best = __builtin_ctzll(slots);
	double least = INFINITY;

	FOR_EACH_SLOT(slot, slots)
	{
		const double *child = view_item(view, slot);
		double cost =
			box == NULL ? box_margin(child, dimensions) : box_growth(child, dimensions, box);

		best = cost < least ? (int) slot : best;
		least = lesser(cost, least);
	}
	return best;
}

/* Chooses the child that is to grow, for a box that none holds. */
static ALWAYS_INLINE int
choose_to_grow(const View *view, int dimensions, const double *box)
{
	uint64_t rivals = view->live;
	uint64_t crossed = 0;
	uint64_t tried = 0;
	double least = INFINITY;
	int best = __builtin_ctzll(view->live);

	/* If the nearest child would grow into its siblings, one of those may do less harm. */
	for (int tries = 0; tries < CHILDREN_TRIED && rivals != 0 && least > 0; tries++)
	{
		int slot = cheapest_child(view, dimensions, rivals, box);
		double added = added_overlap(view, dimensions, slot, box, &crossed);

		best = added < least || tries == 0 ? slot : best;
		least = lesser(added, least);
		tried |= slot_bit(slot);
		rivals = crossed & ~tried;
	}
	return best;
}

/* The same, in a copy of the node whose axes are scaled. */
static int
choose_to_grow_scaled(const View *view, int dimensions, const double *box, const double *factors)
{
	_Alignas(Node) char copy[sizeof(Node) + MAX_SLOTS * MAX_STRIDE * sizeof(double)];
	View scaled = {(Node *) copy, view->live, view->used, view->stride};
	double scaled_box[FBR_MAX_KEY_LENGTH];

	for (int slot = 0; slot < view->used; slot++)
		box_scale(view_item(&scaled, slot), view_item(view, slot), dimensions, factors);
	box_scale(scaled_box, box, dimensions, factors);
	if (dimensions == 2)
		return choose_to_grow(&scaled, 2, scaled_box);
	return choose_to_grow(&scaled, dimensions, scaled_box);
}

static ALWAYS_INLINE int
choose_child(const View *view, int dimensions, const double *box)
{
	uint64_t holders =
		view->live & fbr_boxes_reaching(view->node->items, view->used, dimensions, box);
	double factors[FBR_MAX_DIMENSIONS];

	if ((holders & (holders - 1)) != 0)
		return cheapest_child(view, dimensions, holders, NULL);
	if (holders != 0)
		return __builtin_ctzll(holders);
	if (fbr_factors_of_children(view, dimensions, factors))
		return choose_to_grow_scaled(view, dimensions, box, factors);
	return choose_to_grow(view, dimensions, box);
}

int
fbr_choose_child(const Tree *tree, const View *view, const double *box)
{
	if (tree->dimensions == 2)
		return choose_child(view, 2, box);
	return choose_child(view, tree->dimensions, box);
}

typedef struct Split
{
	int count;
	int least_part;
	double boxes[MAX_SPLIT_ITEMS][FBR_MAX_KEY_LENGTH]; /* finite */

	/* The best so far. */
	double cost;
	int cut;
	uint8_t order[MAX_SPLIT_ITEMS];
} Split;

/* Sorts by centre, through counting, which takes no branch.  Gives the share to aim a cut at. */
static ALWAYS_INLINE double
sort_along(const Split *split, int dimensions, int axis, uint8_t *order)
{
	int count = split->count;
	int newest = (count + 3) / 4;
	double centres[MAX_SPLIT_ITEMS];
	int newest_places = 0;
	double trend;

	for (int i = 0; i < count; i++)
		centres[i] = split->boxes[i][axis] / 2 + split->boxes[i][dimensions + axis] / 2;
	for (int i = 0; i < count; i++)
	{
		int place = 0;

		for (int j = 0; j < i; j++)
			place += centres[j] <= centres[i];
		for (int j = i + 1; j < count; j++)
			place += centres[j] < centres[i];
		order[place] = (uint8_t) i;
		newest_places += i >= count - newest ? place : 0;
	}

	/* From -1 if the newest items come first, to 1 if last.  Cubing it silences chance. */
	trend = (2.0 * newest_places / newest - (count - 1)) / (count - newest);
	return 0.5 + TREND_SHIFT * trend * trend * trend;
}

/* A cut costs the margins of both parts and of the whole, and the share of that which overlaps. */
static ALWAYS_INLINE void
try_axis(Split *split, int dimensions, int axis)
{
	int count = split->count;
	uint8_t order[MAX_SPLIT_ITEMS] = {0};
	double aim = sort_along(split, dimensions, axis, order);
	double tail_margins[MAX_SPLIT_ITEMS];
	double tail_lows[MAX_SPLIT_ITEMS];
	double box[FBR_MAX_KEY_LENGTH] = {0};
	double overlap_cost;

	box_clear(box, dimensions);
	for (int i = count; i-- > 0;)
	{
		box_extend(box, dimensions, split->boxes[order[i]], split->boxes[order[i]] + dimensions);
		tail_margins[i] = box_margin(box, dimensions);
		tail_lows[i] = box[axis];
	}
	if (axis > 0 && box[axis] == box[dimensions + axis])
		return;
	overlap_cost = box_margin(box, dimensions) / (box[dimensions + axis] - box[axis]);

	box_clear(box, dimensions);
	for (int cut = 1; cut < count && cut <= count - split->least_part; cut++)
	{
		const double *last = split->boxes[order[cut - 1]];
		double miss = (double) cut / count - aim;
		double overlap;
		double cost;

		box_extend(box, dimensions, last, last + dimensions);
		overlap = box[dimensions + axis] - tail_lows[cut];
		cost = box_margin(box, dimensions) + tail_margins[cut];
		cost =
			(overlap > 0 ? cost + OVERLAP_WEIGHT * overlap * overlap_cost : cost) + tail_margins[0];
		cost *= 1 + MISS_PENALTY * miss * miss;
		if (cut >= split->least_part && cost < split->cost && cost > 0)
		{
			split->cost = cost;
			split->cut = cut;
			memcpy(split->order, order, sizeof(order));
		}
	}
}

/*
 * If an axis has been neglected, scales the boxes so that the more coarsely an axis is cut, the
 * longer it is.  The cost of overlap can still rule that axis out.
 */
static void
favour_neglected_axis(Split *split, int dimensions, const Fineness *fineness)
{
	double whole[FBR_MAX_KEY_LENGTH] = {0};
	double sides[FBR_MAX_DIMENSIONS] = {0};
	double factors[FBR_MAX_DIMENSIONS];
	bool is_neglected;

	box_clear(whole, dimensions);
	for (int i = 0; i < split->count; i++)
		box_extend(whole, dimensions, split->boxes[i], split->boxes[i] + dimensions);
	for (int axis = 0; axis < dimensions; axis++)
		sides[axis] = whole[dimensions + axis] - whole[axis];
	fbr_axis_to_cut(fineness, dimensions, sides, &is_neglected);
	if (!is_neglected)
		return;
	for (int axis = 0; axis < dimensions; axis++)
		factors[axis] = sides[axis] > DBL_MIN ? fineness->shares[axis] / sides[axis] : 0;
	for (int i = 0; i < split->count; i++)
		box_scale(split->boxes[i], split->boxes[i], dimensions, factors);
}

int
fbr_choose_split(const Tree *tree, int level, const Fineness *fineness, const double **items,
				 int count)
{
	int dimensions = tree->dimensions;
	const double *given[MAX_SPLIT_ITEMS];
	Split split;

	split.count = count;
	split.least_part = (int) greater(LEAST_SHARE * count, 2);
	split.cost = INFINITY;
	split.cut = count / 2;
	for (int i = 0; i < count; i++)
	{
		const double *high = key_high(items[i], format_at(tree, level)->length, dimensions);

		given[i] = items[i];
		split.order[i] = (uint8_t) i;
		for (int axis = 0; axis < dimensions; axis++)
		{
			double low = items[i][axis];
			double top = high[axis];

			split.boxes[i][axis] = finite_end(low, top);
			split.boxes[i][dimensions + axis] = finite_end(top, low);
		}
	}
	favour_neglected_axis(&split, dimensions, fineness);
	for (int axis = 0; axis < dimensions; axis++)
		if (dimensions == 2)
			try_axis(&split, 2, axis);
		else
			try_axis(&split, dimensions, axis);
	for (int i = 0; i < count; i++)
		items[i] = given[split.order[i]];
	return split.cut;
}
