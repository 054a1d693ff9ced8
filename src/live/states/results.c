/*
 * The values of a group's aggregates, from its whole state.
 */
#include "postgres.h"

#include "live/states/counters.h"
#include "live/states/results.h"

static inline void
take_census(const char *at, Census *census)
{
	memset(census->of, 0, sizeof(census->of));

	/* A slot below SLOT_PARTS takes one byte, and the first byte of a longer number is larger. */
	while (*at != SLOT_END && (uint8) *at < SLOT_PARTS)
	{
		int slot = (uint8) *at++;

		census->of[slot] = (int64) get_signed(&at);
	}
	census->parts = at;
}

static Datum
statistic_result(const Shape *shape, const Output *output, const char *const *sections,
				 const Census *sum)
{
	Census squares = {.parts = NULL};

	if (output->squares != NO_MEASURE)
		take_census(sections[output->squares], &squares);
	switch (shape->measures[output->measure].kind)
	{
		case MEASURE_FLOAT:
			return float_sum_result(output, sum, &squares);
		case MEASURE_INTERVAL:
			return interval_sum_result(output, sum);
		default:
			return decimal_sum_result(output, sum, &squares);
	}
}

Datum
output_result(const Shape *shape, const Output *output, const char *const *sections, int64 rows,
			  bool *null)
{
	const char *at;
	Census census;

	*null = false;
	if (output->kind == OUTPUT_ROWS)
		return Int64GetDatum(rows);
	at = sections[output->measure];
	if (output->kind == OUTPUT_EXTREME)
	{
		*null = get_unsigned(&at) == 0;
		return *null ? (Datum) 0 : get_value(&at, shape->measures[output->measure].type);
	}
	take_census(at, &census);
	if (output->kind == OUTPUT_COUNT)
		return Int64GetDatum(census.of[SLOT_COUNT]);
	*null = census.of[SLOT_COUNT] < least_count(output->statistic);
	if (*null)
		return (Datum) 0;
	if (output->kind == OUTPUT_ALL_TRUE)
		return BoolGetDatum(census.of[SLOT_TRUE] == census.of[SLOT_COUNT]);
	if (output->kind == OUTPUT_ANY_TRUE)
		return BoolGetDatum(census.of[SLOT_TRUE] > 0);
	return statistic_result(shape, output, sections, &census);
}
