/*
 * Boxes: "dimensions" lows and then as many highs.  Private to this folder.
 *
 * The tree only ever compares and copies coordinates to decide what is where, so nothing is lost
 * to rounding.  Arithmetic on them serves heuristics alone, and may overflow.
 */
#ifndef PMACCEL_FBRTREE_GEOMETRY_H
#define PMACCEL_FBRTREE_GEOMETRY_H

#include "index/doubles.h"
#include "index/fbrtree/node.h"

/* The high corner of a point is its low one. */
static ALWAYS_INLINE const double *
key_high(const double *key, int length, int dimensions)
{
	return key + length - dimensions;
}

static inline bool
key_is_apart(const double *key, int length, int dimensions)
{
	for (int axis = 0; axis < dimensions; axis++)
		if (!(key[axis] <= key_high(key, length, dimensions)[axis]))
			return true;
	return false;
}

static inline bool
all_finite(const double *values, int count)
{
	for (int i = 0; i < count; i++)
		if (!isfinite(values[i]))
			return false;
	return true;
}

static inline TreeKind
key_tree(const double *key, int length, int dimensions)
{
	return all_finite(key, length) && !key_is_apart(key, length, dimensions) ? TREE_FINITE
																			 : TREE_UNBOUNDED;
}

static ALWAYS_INLINE void
box_fill(double *box, int dimensions, double low, double high)
{
	for (int axis = 0; axis < dimensions; axis++)
	{
		box[axis] = low;
		box[dimensions + axis] = high;
	}
}

static ALWAYS_INLINE void
box_clear(double *box, int dimensions)
{
	box_fill(box, dimensions, INFINITY, -INFINITY);
}

static ALWAYS_INLINE void
box_extend(double *box, int dimensions, const double *low, const double *high)
{
	for (int axis = 0; axis < dimensions; axis++)
	{
		box[axis] = lesser(low[axis], box[axis]);
		box[dimensions + axis] = greater(high[axis], box[dimensions + axis]);
	}
}

/* Makes a box cover an item of a level. */
static inline void
box_add_item(double *box, const Tree *tree, int level, const double *item)
{
	int length = format_at(tree, level)->length;

	if (tree->kind == TREE_UNBOUNDED && level == 0 && key_is_apart(item, length, tree->dimensions))
		box_fill(box, tree->dimensions, -INFINITY, INFINITY);
	else
		box_extend(box, tree->dimensions, item, key_high(item, length, tree->dimensions));
}

static ALWAYS_INLINE bool
box_contains(const double *box, int dimensions, const double *inner)
{
	bool contains = true;

	for (int axis = 0; axis < dimensions; axis++)
		contains &=
			(box[axis] <= inner[axis]) & (inner[dimensions + axis] <= box[dimensions + axis]);
	return contains;
}

/* The sum of the sides.  Unlike a volume, it still tells boxes apart when they are flat. */
static ALWAYS_INLINE double
box_margin(const double *box, int dimensions)
{
	double margin = 0;

	for (int axis = 0; axis < dimensions; axis++)
		margin += box[dimensions + axis] - box[axis];
	return margin;
}

/* How much a box's margin must grow to cover another. */
static ALWAYS_INLINE double
box_growth(const double *box, int dimensions, const double *other)
{
	double growth = 0;

	for (int axis = 0; axis < dimensions; axis++)
		growth += greater(box[axis] - other[axis], 0) +
				  greater(other[dimensions + axis] - box[dimensions + axis], 0);
	return growth;
}

/* One end of an interval, for heuristics: the other end, or else zero, if it is not finite. */
static inline double
finite_end(double end, double other)
{
	return isfinite(end) ? end : isfinite(other) ? other : 0;
}

/* Where an item of "length" doubles lies on an axis, for heuristics.  Always finite. */
static inline double
item_centre(const double *item, int length, int dimensions, int axis)
{
	double low = item[axis];
	double high = key_high(item, length, dimensions)[axis];

	return finite_end(low, high) / 2 + finite_end(high, low) / 2;
}

/* Orders as the numbers do, with both zeros alike, and every NaN last. */
static inline uint64_t
rank_of(double value)
{
	uint64_t bits;

	if (isnan(value))
		return UINT64_MAX;
	value += 0.0;
	memcpy(&bits, &value, sizeof(bits));
	return bits ^ ((uint64_t) ((int64_t) bits >> 63) | UINT64_C(1) << 63);
}

static inline double
rank_value(uint64_t rank)
{
	uint64_t bits = rank ^ ((uint64_t) ((int64_t) ~rank >> 63) | UINT64_C(1) << 63);
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* A bit for each of up to 64 items, set if least[i] <= item[i] <= most[i] throughout. */
extern uint64_t fbr_items_within(const double *items, int count, int length, const double *least,
								 const double *most);

/* The same for boxes, set if low <= reach[axis] and high >= reach[dimensions + axis] throughout. */
extern uint64_t fbr_boxes_reaching(const double *items, int count, int dimensions,
								   const double *reach);

#endif
