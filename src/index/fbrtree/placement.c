/*
 * Choosing a child, and choosing a split.  Both go by margins, as the revised R*-tree does
 * (Beckmann and Seeger, 2009), whose idea of splitting off centre where a node grows to one side is
 * used too.
 */
#include "index/fbrtree/placement.h"

/* Neither part of a split is smaller than this share. */
#define LEAST_SHARE 0.2

/* Where items arrive in order, the split aims this far off the middle, as a share of them. */
#define TREND_SHIFT 0.3

/* A split that misses its aim by a share s counts as 1 + MISS_PENALTY s² times as bad. */
#define MISS_PENALTY 2.0

static ALWAYS_INLINE int
choose_child(const View *view, int dimensions, const double *box)
{
	uint64_t holders =
		view->live & fbr_boxes_reaching(view->node->items, view->used, dimensions, box);
	int best = __builtin_ctzll(holders != 0 ? holders : view->live);
	double least = INFINITY;

	if (holders != 0 && (holders & (holders - 1)) == 0)
		return best;
	FOR_EACH_SLOT(slot, holders != 0 ? holders : view->live)
	{
		const double *item = view_item(view, slot);
		double cost =
			holders != 0 ? box_margin(item, dimensions) : box_growth(item, dimensions, box);

		best = cost < least ? (int) slot : best;
		least = lesser(cost, least);
	}
	return best;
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

/* A cut costs the margins of both parts, and the share of the whole's margin that they overlap. */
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
	for (int i = count - 1; i >= 0; i--)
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
		cost = (overlap > 0 ? cost + overlap * overlap_cost : cost) + tail_margins[0];
		cost *= 1 + MISS_PENALTY * miss * miss;
		if (cut >= split->least_part && cost < split->cost && cost > 0)
		{
			split->cost = cost;
			split->cut = cut;
			memcpy(split->order, order, sizeof(order));
		}
	}
}

int
fbr_choose_split(const Tree *tree, int level, const double **items, int count)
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
	for (int axis = 0; axis < dimensions; axis++)
		if (dimensions == 2)
			try_axis(&split, 2, axis);
		else
			try_axis(&split, dimensions, axis);
	for (int i = 0; i < count; i++)
		items[i] = given[split.order[i]];
	return split.cut;
}
