/*
 * Quickselect over items.  Its pivots come from samples, so that a cut takes little more than one
 * pass and a half, and its passes take no branch on the data.
 */
#include "index/fbrtree/partition.h"

/* The widest axis is judged from at most about so many items. */
#define AXIS_SAMPLE 64

#define MAX_PIVOT_SAMPLE 63

typedef struct Run
{
	double *items;
	size_t count;
	int length;
	int dimensions;
	int axis;
	bool finite;
} Run;

/* Inlined with a constant length and "finite", this is one load for a point. */
static ALWAYS_INLINE double
position(const Run *run, const double *item, int axis)
{
	if (!run->finite)
		return item_centre(item, run->length, run->dimensions, axis);
	if (run->length == run->dimensions)
		return item[axis];
	return item[axis] / 2 + item[run->dimensions + axis] / 2;
}

static ALWAYS_INLINE double *
item_at(const Run *run, size_t i)
{
	return run->items + i * (size_t) (run->length + 1);
}

static ALWAYS_INLINE int
widest_axis(const Run *run)
{
	size_t step = run->count / AXIS_SAMPLE + 1;
	double widest = 0;
	int best = 0;

	for (int axis = 0; axis < run->dimensions; axis++)
	{
		double low = INFINITY;
		double high = -INFINITY;

		for (size_t i = 0; i < run->count; i += step)
		{
			low = lesser(position(run, item_at(run, i), axis), low);
			high = greater(position(run, item_at(run, i), axis), high);
		}
		best = high - low > widest ? axis : best;
		widest = greater(high - low, widest);
	}
	return best;
}

/* The position of an item that is likely to rank near the cut. */
static ALWAYS_INLINE double
choose_pivot(const Run *run, size_t cut)
{
	size_t size = run->count < 32     ? 1
				  : run->count < 256  ? 5
				  : run->count < 4096 ? 15
									  : MAX_PIVOT_SAMPLE;
	double sample[MAX_PIVOT_SAMPLE];
	uint64_t noise = mix_word(run->count + cut);

	for (size_t i = 0; i < size; i++)
	{
		double value;
		size_t hole = i;

		noise = noise * GOLDEN_WORD + 1;
		value = position(run, item_at(run, (size_t) ((unsigned __int128) noise * run->count >> 64)),
						 run->axis);
		for (; hole > 0 && value < sample[hole - 1]; hole--)
			sample[hole] = sample[hole - 1];
		sample[hole] = value;
	}
	return sample[cut * size / run->count];
}

/* Moves the items below the pivot, and those equal to it if asked, to the front.  Counts them. */
static ALWAYS_INLINE size_t
move_forward(const Run *run, double pivot, bool or_equal)
{
	size_t moved = 0;

	for (size_t i = 0; i < run->count; i++)
	{
		uint64_t *item = (uint64_t *) item_at(run, i);
		uint64_t *front = (uint64_t *) item_at(run, moved);
		double value = position(run, item_at(run, i), run->axis);

#pragma GCC unroll 5
		for (int j = 0; j <= run->length; j++)
		{
			uint64_t word = item[j];

			item[j] = front[j];
			front[j] = word;
		}
		moved += or_equal ? value <= pivot : value < pivot;
	}
	return moved;
}

static ALWAYS_INLINE void
cut_run(Run run, size_t cut)
{
	run.axis = widest_axis(&run);
	while (cut > 0 && cut < run.count)
	{
		double pivot = choose_pivot(&run, cut);
		size_t moved = move_forward(&run, pivot, false);

		/* The pivot is the least, so its equals may be cut anywhere. */
		if (moved == 0 && (moved = move_forward(&run, pivot, true)) >= cut)
			return;
		if (moved > cut)
			run.count = moved;
		else
		{
			run.items = item_at(&run, moved);
			run.count -= moved;
			cut -= moved;
		}
	}
}

void
fbr_partition(const Tree *tree, int level, double *items, size_t count, size_t cut)
{
	int length = format_at(tree, level)->length;

	if (tree->kind == TREE_FINITE && tree->dimensions == 2 && length == 2)
		cut_run((Run){items, count, 2, 2, 0, true}, cut);
	else if (tree->kind == TREE_FINITE && tree->dimensions == 2)
		cut_run((Run){items, count, 4, 2, 0, true}, cut);
	else
		cut_run((Run){items, count, length, tree->dimensions, 0, tree->kind != TREE_UNBOUNDED},
				cut);
}
