/*
 * A stable radix sort of the batch by hash, for cbt_collapse().  It sorts the records' numbers into
 * tree->sorted, and moves no record.
 *
 * Two counting passes order the records by the leading bits in which their hashes differ.  Those
 * bits tell nearly all records apart, and the few that stay out of order are sorted again.
 */
#include <string.h>

#include "agg/cbt/tree.h"

/* The counters of a digit fit the L1 cache. */
#define MAX_DIGIT_BITS 11
/*
 * The two digits have this many bits more than the logarithm of the count.  Then only one record in
 * 64 shares both with another by chance.
 */
#define EXTRA_BITS 6
#define INSERTION_SORT_LIMIT 24
/* Between the passes, a record's number and its high digit share 32 bits. */
#define RECORD_BITS 16

/* Which bits are sorted on: two digits of "bits" each, from (hash - least) >> shift. */
typedef struct Digits
{
	uint64_t least;
	int shift;
	int bits;
} Digits;

static inline uint32_t
both_digits(Digits digits, uint64_t hash)
{
	return (uint32_t) ((hash - digits.least) >> digits.shift);
}

static void
insertion_sort(uint64_t *hashes, uint32_t *records, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++)
	{
		uint64_t hash = hashes[i];
		uint32_t record = records[i];
		uint32_t j = i;

		for (; j > 0 && hashes[j - 1] > hash; j--)
		{
			hashes[j] = hashes[j - 1];
			records[j] = records[j - 1];
		}
		hashes[j] = hash;
		records[j] = record;
	}
}

static Digits
choose_digits(uint64_t least, uint64_t most, uint32_t count)
{
	int range_bits = 64 - __builtin_clzll((most - least) | 1);
	int bits = (32 - __builtin_clz(count) + EXTRA_BITS) / 2;

	bits = bits < MAX_DIGIT_BITS ? bits : MAX_DIGIT_BITS;
	return (Digits){least, range_bits > 2 * bits ? range_bits - 2 * bits : 0, bits};
}

static void
sort_by_digits(const uint64_t *hashes, uint32_t *records, uint32_t *spare, uint32_t count,
			   Digits digits)
{
	uint32_t low[1 << MAX_DIGIT_BITS];
	uint32_t high[1 << MAX_DIGIT_BITS];
	uint32_t mask = (1U << digits.bits) - 1;
	uint32_t low_total = 0;
	uint32_t high_total = 0;

	memset(low, 0, (mask + 1) * sizeof(uint32_t));
	memset(high, 0, (mask + 1) * sizeof(uint32_t));
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t both = both_digits(digits, hashes[i]);

		low[both & mask]++;
		high[both >> digits.bits]++;
	}
	for (uint32_t digit = 0; digit <= mask; digit++)
	{
		low_total += low[digit];
		low[digit] = low_total - low[digit];
		high_total += high[digit];
		high[digit] = high_total - high[digit];
	}
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t both = both_digits(digits, hashes[i]);

		spare[low[both & mask]++] = (both >> digits.bits) << RECORD_BITS | records[i];
	}
	for (uint32_t i = 0; i < count; i++)
		records[high[spare[i] >> RECORD_BITS]++] = (uint16_t) spare[i];
}

static void sort_tied(Cbt *tree, uint32_t from, uint32_t count);

/* Sorts "count" entries of tree->sorted.  "unsorted" holds their hashes in their present order. */
static void
sort_range(Cbt *tree, const uint64_t *unsorted, uint32_t from, uint32_t count, Digits digits)
{
	const uint64_t *column = cbt_column(&tree->batch, CBT_HASH_COLUMN);
	uint64_t *hashes = tree->sorted.hashes + from;
	uint32_t *records = tree->sorted.records + from;

	sort_by_digits(unsorted, records, tree->sorted.spare, count, digits);
	for (uint32_t i = 0; i < count; i++)
		hashes[i] = column[records[i]];
	for (uint32_t i = 1; i < count; i++)
	{
		uint32_t both;
		uint32_t first = i - 1;

		if (hashes[i] >= hashes[i - 1])
			continue;
		both = both_digits(digits, hashes[i]);
		while (first > 0 && both_digits(digits, hashes[first - 1]) == both)
			first--;
		while (i + 1 < count && both_digits(digits, hashes[i + 1]) == both)
			i++;
		sort_tied(tree, from + first, i + 1 - first);
	}
}

/* Sorts records that the digits so far did not tell apart. */
static void
sort_tied(Cbt *tree, uint32_t from, uint32_t count)
{
	uint64_t *hashes = tree->sorted.hashes + from;
	uint64_t least = UINT64_MAX;
	uint64_t most = 0;

	if (count <= INSERTION_SORT_LIMIT)
	{
		insertion_sort(hashes, tree->sorted.records + from, count);
		return;
	}
	for (uint32_t i = 0; i < count; i++)
	{
		least = hashes[i] < least ? hashes[i] : least;
		most = hashes[i] > most ? hashes[i] : most;
	}
	sort_range(tree, hashes, from, count, choose_digits(least, most, count));
}

void
cbt_sort(Cbt *tree)
{
	uint32_t *records = tree->sorted.records;
	uint32_t count = tree->batch.count;

	CORE_ASSERT(count > 0 && count <= 1U << RECORD_BITS);
	for (uint32_t i = 0; i < count; i++)
		records[i] = i;
	tree->sorted.count = count;
	sort_range(tree, cbt_column(&tree->batch, CBT_HASH_COLUMN), 0, count,
			   choose_digits(tree->batch_low, tree->batch_high, count));
}
