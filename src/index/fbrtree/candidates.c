/*
 * Quickselect and quicksort, with a partition that takes no branch on the data.
 */
#include "index/fbrtree/candidates.h"

#define INSERTION_SORT_LIMIT 12

static inline void
swap(Candidate *a, Candidate *b)
{
	Candidate kept = *a;

	*a = *b;
	*b = kept;
}

/* Gives where the pivot ends up.  It is picked by a hash, so that no order of input is slow. */
static uint32_t
partition(Candidate *items, uint32_t count)
{
	uint32_t below = 0;
	Place pivot;

	swap(&items[(mix_word(items[0].row + count) >> 32) * count >> 32], &items[count - 1]);
	pivot = place_of(&items[count - 1]);
	for (uint32_t i = 0; i + 1 < count; i++)
	{
		bool is_below = place_of(&items[i]) < pivot;

		swap(&items[i], &items[below]);
		below += is_below;
	}
	swap(&items[below], &items[count - 1]);
	return below;
}

Place
fbr_candidates_keep(Candidates *candidates, uint32_t count)
{
	Candidate *items = candidates->array.data;
	uint32_t low = 0;

	for (uint32_t high = candidates->count; high - low > 1;)
	{
		uint32_t pivot = low + partition(items + low, high - low);

		if (pivot == count - 1)
			break;
		if (pivot < count - 1)
			low = pivot + 1;
		else
			high = pivot;
	}
	candidates->count = count;
	return place_of(&items[count - 1]);
}

static void
sort(Candidate *items, uint32_t count)
{
	while (count > INSERTION_SORT_LIMIT)
	{
		uint32_t pivot = partition(items, count);

		/* Recursing into the smaller part bounds the stack. */
		if (pivot < count / 2)
		{
			sort(items, pivot);
			items += pivot + 1;
			count -= pivot + 1;
		}
		else
		{
			sort(items + pivot + 1, count - pivot - 1);
			count = pivot;
		}
	}
	for (uint32_t i = 1; i < count; i++)
	{
		Candidate item = items[i];
		uint32_t hole = i;

		for (; hole > 0 && place_of(&item) < place_of(&items[hole - 1]); hole--)
			items[hole] = items[hole - 1];
		items[hole] = item;
	}
}

void
fbr_candidates_sort(Candidates *candidates)
{
	Candidate *items = candidates->array.data;
	uint32_t count = 0;

	sort(items, candidates->count);
	for (uint32_t i = 0; i < candidates->count; i++)
		if (count == 0 || place_of(&items[i]) != place_of(&items[count - 1]))
			items[count++] = items[i];
	candidates->count = count;
}
