/*
 * Selects the value of a given rank among those of one group, for sides.c.
 *
 * In memory this is Hoare's quickselect, with random pivots.  A group that outgrows the memory goes
 * to a file.  Each pass over that file counts the values in 2,048 equal ranges, and keeps the range
 * that has the rank, until its values fit the memory or are all the same.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/float.h"

#include "agg/fast/selection.h"
#include "pmem/hash.h"

#define SIGN_BIT ((uint64) 1 << 63)
#define FIRST_ROOM 1024
#define RANGE_BITS 11
#define READ_AT_ONCE (BLCKSZ / sizeof(uint64))

/* The values from "low" to "high", of which there are "count". */
typedef struct Range
{
	uint64 low;
	uint64 high;
	uint64 count;
} Range;

/* PostgreSQL sorts every NaN after infinity, whatever its sign. */
static inline uint64
to_ordered(Ordering ordering, Datum value)
{
	uint64 word = value ^ SIGN_BIT;

	if (ordering.is_float)
	{
		double number =
			ordering.length == sizeof(float4) ? DatumGetFloat4(value) : DatumGetFloat8(value);

		word = Float8GetDatum(number);
		word = isnan(number) ? PG_UINT64_MAX : (word & SIGN_BIT) != 0 ? ~word : word | SIGN_BIT;
	}
	return ordering.is_descending ? ~word : word;
}

static Datum
from_ordered(Ordering ordering, uint64 word)
{
	double number;

	if (ordering.is_descending)
		word = ~word;
	if (!ordering.is_float)
		return word ^ SIGN_BIT;
	number = word == PG_UINT64_MAX
				 ? get_float8_nan()
				 : DatumGetFloat8((word & SIGN_BIT) != 0 ? word ^ SIGN_BIT : ~word);
	return ordering.length == sizeof(float4) ? Float4GetDatum((float4) number)
											 : Float8GetDatum(number);
}

void
selection_begin(Selection *selection, Ordering ordering)
{
	size_t most = Max(selection_memory_limit() / sizeof(uint64), FIRST_ROOM);

	*selection = (Selection){.ordering = ordering,
							 .values = palloc(FIRST_ROOM * sizeof(uint64)),
							 .room = FIRST_ROOM,
							 .most = most};
}

static void
write_values(Selection *selection)
{
	if (selection->file == NULL)
		selection->file = BufFileCreateTemp(false);
	BufFileWrite(selection->file, selection->values, selection->count * sizeof(uint64));
	selection->file_count += selection->count;
	selection->file_size = Max(selection->file_size, selection->file_count * sizeof(uint64));
	selection->count = 0;
}

static pg_noinline void
make_room(Selection *selection)
{
	if (selection->room == selection->most)
	{
		write_values(selection);
		return;
	}
	selection->room = Min(selection->room * 2, selection->most);
	selection->values = repalloc_huge(selection->values, selection->room * sizeof(uint64));
}

void
selection_add(Selection *selection, const CbtBatch *batch, const Field *field,
			  const uint32 *records, uint32 count)
{
	const uint64 *words = cbt_column(batch, field->column);

	for (uint32 i = 0; i < count; i++)
	{
		if (flag_is_set(batch, records[i], field->null))
			continue;
		if (unlikely(selection->count == selection->room))
			make_room(selection);
		selection->values[selection->count++] = to_ordered(selection->ordering, words[records[i]]);
	}
}

/* Moves the values up to "bound" to the front, without a branch on them, and counts them. */
static size_t
partition(uint64 *values, size_t count, uint64 bound)
{
	size_t front = 0;

	for (size_t i = 0; i < count; i++)
	{
		uint64 value = values[i];

		values[i] = values[front];
		values[front] = value;
		front += value <= bound;
	}
	return front;
}

/* Leaves the value at its rank in the array, with no smaller one after it. */
static uint64
select_in_memory(Selection *selection, size_t count, size_t rank)
{
	uint64 *values = selection->values;

	while (count > 1)
	{
		uint64 pivot = values[mix_word(++selection->random) % count];
		size_t front = pivot == 0 ? 0 : partition(values, count, pivot - 1);

		CHECK_FOR_INTERRUPTS();
		if (rank < front)
		{
			count = front;
			continue;
		}

		/* The pivot is the least, so set aside the values that are equal to it. */
		if (front == 0 && rank < (front = partition(values, count, pivot)))
			return pivot;
		values += front;
		count -= front;
		rank -= front;
	}
	return values[0];
}

/*
 * Reads the file's values that are in the range.  They are counted in "parts" if that is given, and
 * otherwise copied to memory.
 */
static void
pass_over_file(Selection *selection, Range range, Range *parts, int shift)
{
	uint64 block[READ_AT_ONCE];
	size_t copied = 0;

	if (BufFileSeek(selection->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind temporary file"));
	for (uint64 done = 0; done < selection->file_count; done += READ_AT_ONCE)
	{
		size_t count = Min(selection->file_count - done, READ_AT_ONCE);

		CHECK_FOR_INTERRUPTS();
		if (BufFileRead(selection->file, block, count * sizeof(uint64)) != count * sizeof(uint64))
			ereport(ERROR, errcode_for_file_access(), errmsg("could not read temporary file"));
		for (size_t i = 0; i < count; i++)
		{
			Range *part;

			if (block[i] < range.low || block[i] > range.high)
				continue;
			if (parts == NULL)
			{
				selection->values[copied++ % selection->room] = block[i];
				continue;
			}
			part = &parts[(block[i] - range.low) >> shift];
			*part = (Range){Min(part->low, block[i]), Max(part->high, block[i]), part->count + 1};
		}
	}
}

static uint64
select_in_file(Selection *selection, uint64 rank)
{
	Range *parts = palloc(sizeof(Range) << RANGE_BITS);
	Range range = {0, PG_UINT64_MAX, selection->file_count};

	while (range.count > selection->room && range.low < range.high)
	{
		int shift = Max(pg_leftmost_one_pos64(range.high - range.low) + 1 - RANGE_BITS, 0);
		int last = (1 << RANGE_BITS) - 1;
		int part = 0;

		for (int i = 0; i <= last; i++)
			parts[i] = (Range){.low = PG_UINT64_MAX};
		pass_over_file(selection, range, parts, shift);
		for (; part < last && rank >= parts[part].count; part++)
			rank -= parts[part].count;
		range = parts[part];
	}
	pfree(parts);
	if (range.low == range.high)
		return range.low;
	pass_over_file(selection, range, NULL, 0);
	return select_in_memory(selection, range.count, rank);
}

static uint64
select_rank(Selection *selection, uint64 rank)
{
	if (selection->file == NULL)
		return select_in_memory(selection, selection->count, rank);
	if (selection->count > 0)
		write_values(selection);
	return select_in_file(selection, rank);
}

/* Call after select_rank() for the rank before. */
static uint64
select_next_rank(Selection *selection, uint64 rank)
{
	uint64 least = PG_UINT64_MAX;

	if (selection->file != NULL)
		return select_in_file(selection, rank);
	for (size_t i = rank; i < selection->count; i++)
		least = Min(least, selection->values[i]);
	return least;
}

/* The arithmetic is that of the stock final functions, so that the results are the same. */
Datum
selection_percentile(Selection *selection, double fraction, bool is_continuous, bool *null)
{
	double count = (double) (selection->file_count + selection->count);
	double place = is_continuous ? fraction * (count - 1) : Max(ceil(fraction * count) - 1, 0);
	double rank = floor(place);
	Datum lower;
	double upper;

	*null = count == 0;
	if (*null)
		return 0;
	lower = from_ordered(selection->ordering, select_rank(selection, (uint64) rank));
	if (place == rank)
		return lower;
	upper = DatumGetFloat8(
		from_ordered(selection->ordering, select_next_rank(selection, (uint64) rank + 1)));
	return Float8GetDatum(DatumGetFloat8(lower) + (place - rank) * (upper - DatumGetFloat8(lower)));
}

void
selection_clear(Selection *selection)
{
	if (selection->file != NULL)
		BufFileClose(selection->file);
	selection->file = NULL;
	selection->file_count = 0;
	selection->count = 0;
}
