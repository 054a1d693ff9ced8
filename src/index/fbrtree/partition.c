/*
 * Quickselect over items.  Its pivots come from samples, so that a cut takes little more than one
 * pass and a half, and its passes take no branch on the data.
 */
#include "index/fbrtree/partition.h"

/* The spread on an axis is judged from at most about so many items. */
#define AXIS_SAMPLE 64

#define MAX_PIVOT_SAMPLE 63

/* The processor does not prefetch across pages by itself. */
#define PREFETCH_BYTES 2048

typedef struct Slice
{
	double *items;
	size_t count;
	int length;
	int dimensions;
	int axis;
	bool finite;
} Slice;

/* Inlined with a constant length and "finite", this is one load for a point. */
static ALWAYS_INLINE double
position(const Slice *slice, const double *item, int axis)
{
	if (!slice->finite)
		return item_centre(item, slice->length, slice->dimensions, axis);
	if (slice->length == slice->dimensions)
		return item[axis];
	return item[axis] / 2 + item[slice->dimensions + axis] / 2;
}

static ALWAYS_INLINE double *
item_at(const Slice *slice, size_t i)
{
	return slice->items + i * (size_t) (slice->length + 1);
}

/*
 * Boxes that are longer than the spread of their centres overlap however they are cut, so their
 * mean side is taken off the spread.
 */
static ALWAYS_INLINE int
choose_axis(const Slice *slice, const Fineness *fineness)
{
	size_t step = slice->count / AXIS_SAMPLE + 1;
	double share = (double) step / (double) slice->count;
	double spreads[FBR_MAX_DIMENSIONS];
	bool is_neglected;

	for (int axis = 0; axis < slice->dimensions; axis++)
	{
		double low = INFINITY;
		double high = -INFINITY;
		double sides = 0;

		for (size_t i = 0; i < slice->count; i += step)
		{
			const double *item = item_at(slice, i);

			low = lesser(position(slice, item, axis), low);
			high = greater(position(slice, item, axis), high);
			if (slice->finite && slice->length > slice->dimensions)
				sides += item[slice->dimensions + axis] - item[axis];
		}
		spreads[axis] = greater(high - low - sides * share, 0);
	}
	return fbr_axis_to_cut(fineness, slice->dimensions, spreads, &is_neglected);
}

/* The position of an item that is likely to rank near the cut. */
static ALWAYS_INLINE double
choose_pivot(const Slice *slice, size_t cut)
{
	size_t size = slice->count < 32     ? 1
				  : slice->count < 256  ? 5
				  : slice->count < 4096 ? 15
										: MAX_PIVOT_SAMPLE;
	double sample[MAX_PIVOT_SAMPLE];
	uint64_t noise = mix_word(slice->count + cut);

	for (size_t i = 0; i < size; i++)
	{
		double value;
		size_t hole = i;

		noise = noise * GOLDEN_WORD + 1;
		value = position(slice,
						 item_at(slice, (size_t) ((unsigned __int128) noise * slice->count >> 64)),
						 slice->axis);
		for (; hole > 0 && value < sample[hole - 1]; hole--)
			sample[hole] = sample[hole - 1];
		sample[hole] = value;
	}
	return sample[cut * size / slice->count];
}

/* Moves the items below the pivot, and those equal to it if asked, to the front.  Counts them. */
static ALWAYS_INLINE size_t
move_forward(const Slice *slice, double pivot, bool or_equal)
{
	size_t moved = 0;

	for (size_t i = 0; i < slice->count; i++)
	{
		uint64_t *item = (uint64_t *) item_at(slice, i);
		uint64_t *front = (uint64_t *) item_at(slice, moved);
		double value = position(slice, item_at(slice, i), slice->axis);

		__builtin_prefetch((char *) item + PREFETCH_BYTES, 1);
		__builtin_prefetch((char *) front + PREFETCH_BYTES, 1);
#pragma GCC unroll 5
		for (int j = 0; j <= slice->length; j++)
		{
			uint64_t word = item[j];

			item[j] = front[j];
			front[j] = word;
		}
		moved += or_equal ? value <= pivot : value < pivot;
	}
	return moved;
}

static ALWAYS_INLINE int
cut_slice(Slice slice, const Fineness *fineness, size_t cut)
{
	slice.axis = choose_axis(&slice, fineness);
	while (cut > 0 && cut < slice.count)
	{
		double pivot = choose_pivot(&slice, cut);
		size_t moved = move_forward(&slice, pivot, false);

		/* The pivot is the least, so its equals may be cut anywhere. */
		if (moved == 0 && (moved = move_forward(&slice, pivot, true)) >= cut)
			break;
		if (moved > cut)
			slice.count = moved;
		else
		{
			slice.items = item_at(&slice, moved);
			slice.count -= moved;
			cut -= moved;
		}
	}
	return slice.axis;
}

int
fbr_partition(const Tree *tree, int level, const Fineness *fineness, double *items, size_t count,
			  size_t cut)
{
	int length = format_at(tree, level)->length;

	if (tree->kind == TREE_FINITE && tree->dimensions == 2 && length == 2)
		return cut_slice((Slice){items, count, 2, 2, 0, true}, fineness, cut);
	if (tree->kind == TREE_FINITE && tree->dimensions == 2)
		return cut_slice((Slice){items, count, 4, 2, 0, true}, fineness, cut);
	return cut_slice(
		(Slice){items, count, length, tree->dimensions, 0, tree->kind != TREE_UNBOUNDED}, fineness,
		cut);
}
