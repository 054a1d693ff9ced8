/*
 * The in-memory sort of sorter.c; see key_sort.h.
 *
 * It is a radix sort on the entries' 8-byte prefixes, most significant digit first.  Entries with
 * equal prefixes are merge-sorted, which calls an expensive comparator less often than quicksort
 * would.  If they are strings in the order of their bytes, they are instead radix-sorted again, on
 * the eight bytes after those that they all share.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "am/sort/byte_prefix.h"
#include "am/sort/key_sort.h"

/*
 * Distributing writes to all buckets at once.  With more than 2^11 of them, their cache lines and
 * TLB entries would evict each other.
 */
#define MAX_DIGIT_BITS 11

/* Below this many keys, counting costs more than comparing. */
#define RADIX_MINIMUM 24

/* Fewer keys need only a small scratch. */
#define IN_PLACE_MINIMUM (1 << 16)

/* Bounds the recursion on strings that keep tying. */
#define MAX_STRING_ROUNDS 8

/* A merge prefetches the body that is this many keys ahead in each half. */
#define PREFETCH_DISTANCE 4

static void radix_sort(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count,
					   int round);

static void
merge_sort(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count)
{
	size_t half = count / 2;
	size_t left = 0;
	size_t right = half;
	size_t out = 0;

	if (count < 2)
		return;
	CHECK_FOR_INTERRUPTS();
	merge_sort(order, items, scratch, half);
	merge_sort(order, items + half, scratch, count - half);
	if (count > RADIX_MINIMUM && sort_item_compare(order, &items[half - 1], &items[half]) <= 0)
		return;
	memcpy(scratch, items, half * sizeof(SortItem));
	while (left < half && right < count)
	{
		sort_item_prefetch(&scratch[Min(left + PREFETCH_DISTANCE, half - 1)]);
		sort_item_prefetch(&items[Min(right + PREFETCH_DISTANCE, count - 1)]);
		if (sort_item_compare(order, &scratch[left], &items[right]) <= 0)
			items[out++] = scratch[left++];
		else
			items[out++] = items[right++];
	}
	memcpy(&items[out], &scratch[left], (half - left) * sizeof(SortItem));
}

/* Finishes a stretch in which every key is already near its place. */
static void
insertion_sort(const SortOrder *order, SortItem *items, size_t count)
{
	for (size_t i = 1; i < count; i++)
	{
		SortItem item = items[i];
		size_t at = i;

		for (; at > 0 && sort_item_compare(order, &items[at - 1], &item) > 0; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

static const char *
first_string(const SortOrder *order, const SortItem *item, size_t *length)
{
	return item->body == NULL ? NULL : order->first_string(order->context, item->body, length);
}

/*
 * Finds how many leading bytes all the strings share.  Returns false if nothing follows those
 * bytes, or if a string is NULL or compressed.
 */
static bool
find_shared_length(const SortOrder *order, const SortItem *items, size_t count, size_t *shared)
{
	const char *first = first_string(order, &items[0], shared);
	size_t longest = 0;

	for (size_t i = 0; first != NULL && i < count; i++)
	{
		size_t length;
		const char *bytes = first_string(order, &items[i], &length);

		if (bytes == NULL)
			return false;
		longest = Max(longest, length);
		*shared = Min(*shared, length);
		while (memcmp(first, bytes, *shared) != 0)
			--*shared;
	}
	return first != NULL && longest > *shared;
}

/* Sorts items with equal prefixes.  It borrows "prefix" for the next bytes, and restores it. */
static void
sort_ties(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count, int round)
{
	uint64 prefix = items[0].prefix;
	uint64 inversion = order->strings_descend ? PG_UINT64_MAX : 0;
	size_t shared;

	if (order->first_string == NULL || round == MAX_STRING_ROUNDS ||
		!find_shared_length(order, items, count, &shared))
	{
		merge_sort(order, items, scratch, count);
		return;
	}
	for (size_t i = 0; i < count; i++)
	{
		size_t length = 0;
		const char *bytes = first_string(order, &items[i], &length);

		items[i].prefix = word_of_bytes(bytes + shared, length - shared) ^ inversion;
	}
	radix_sort(order, items, scratch, count, round + 1);
	for (size_t i = 0; i < count; i++)
		items[i].prefix = prefix;
}

/* Sets where the bucket of each digit starts.  One more number follows, where the last one ends. */
static void
find_starts(const SortItem *items, size_t count, int shift, uint32 buckets, uint32 *starts)
{
	memset(starts, 0, (buckets + 1) * sizeof(uint32));
	for (size_t i = 0; i < count; i++)
		starts[((items[i].prefix >> shift) & (buckets - 1)) + 1]++;
	for (uint32 digit = 0; digit < buckets; digit++)
		starts[digit + 1] += starts[digit];
}

/* Distributes the items into the scratch by one digit, and sets where each bucket ends. */
static void
distribute(const SortItem *items, SortItem *scratch, size_t count, int shift, uint32 buckets,
		   uint32 *ends)
{
	find_starts(items, count, shift, buckets, ends);
	for (size_t i = 0; i < count; i++)
		scratch[ends[(items[i].prefix >> shift) & (buckets - 1)]++] = items[i];
}

/*
 * Distributes by swapping, as American flag sort does, and then sorts each bucket with the start of
 * the scratch.  The rest of that is never touched, and so takes no memory and no page faults.
 *
 * Swapping loses the order of equal keys, which spares merge_sort() most of its work.  So this
 * declines if one bucket is much fuller than the mean, as it is when many keys are equal.
 */
static pg_noinline bool
sort_in_place(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count, int shift,
			  uint32 buckets)
{
	uint32 starts[(1 << MAX_DIGIT_BITS) + 1];
	uint32 next[1 << MAX_DIGIT_BITS];

	find_starts(items, count, shift, buckets, starts);
	for (uint32 digit = 0; digit < buckets; digit++)
		if (starts[digit + 1] - starts[digit] > 2 * count / buckets)
			return false;
	memcpy(next, starts, buckets * sizeof(uint32));
	for (uint32 digit = 0; digit < buckets; digit++)
	{
		/* Each swap settles one item.  Those of one pass do not wait for each other. */
		while (next[digit] < starts[digit + 1])
			for (uint32 i = next[digit]; i < starts[digit + 1]; i++)
			{
				SortItem item = items[i];
				SortItem *place = &items[next[(item.prefix >> shift) & (buckets - 1)]++];

				__builtin_prefetch(place + PREFETCH_DISTANCE, 1);
				items[i] = *place;
				*place = item;
			}
		if (starts[digit + 1] > starts[digit])
			radix_sort(order, &items[starts[digit]], scratch, starts[digit + 1] - starts[digit], 0);
	}
	return true;
}

static void
radix_sort(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count, int round)
{
	uint32 ends[(1 << MAX_DIGIT_BITS) + 1];
	uint64 varying = 0;
	uint32 start = 0;
	uint32 unsorted = 0;
	int top;
	int bits;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	for (size_t i = 1; i < count; i++)
		varying |= items[i].prefix ^ items[0].prefix;
	if (varying == 0)
	{
		sort_ties(order, items, scratch, count, round);
		return;
	}
	top = pg_leftmost_one_pos64(varying) + 1;
	bits = Min(Min(MAX_DIGIT_BITS, top), pg_leftmost_one_pos64(count) + 1);
	if (count >= IN_PLACE_MINIMUM && order->compare_bodies == NULL &&
		sort_in_place(order, items, scratch, count, top - bits, 1U << bits))
		return;
	distribute(items, scratch, count, top - bits, 1U << bits, ends);

	/*
	 * A large bucket is sorted by the next digit.  Consecutive small buckets are left for one
	 * insertion sort, in which no item moves beyond its own bucket.
	 */
	for (uint32 digit = 0; digit < 1U << bits; start = ends[digit++])
	{
		uint32 size = ends[digit] - start;

		if (size < RADIX_MINIMUM)
			continue;
		memcpy(&items[unsorted], &scratch[unsorted], (ends[digit] - unsorted) * sizeof(SortItem));
		insertion_sort(order, &items[unsorted], start - unsorted);
		radix_sort(order, &items[start], &scratch[start], size, round);
		unsorted = ends[digit];
	}
	memcpy(&items[unsorted], &scratch[unsorted], (count - unsorted) * sizeof(SortItem));
	insertion_sort(order, &items[unsorted], count - unsorted);
}

void
key_sort(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count)
{
	size_t sorted = 1;

	/* Tables are often loaded in the order of their key. */
	while (sorted < count && items[sorted - 1].prefix < items[sorted].prefix)
		sorted++;
	if (sorted < count)
		radix_sort(order, items, scratch, count, 0);
}
