/*
 * The counters for sums of intervals; see counters.h.  Each field has a slot of its own.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "live/states/counters.h"

enum
{
	MONTHS,
	DAYS,
	MICROSECONDS,
	FIELDS
};

void
interval_sum_append(StringInfo buffer, Datum value, int sign)
{
	const Interval *interval = DatumGetIntervalP(value);

	if (interval_is_infinite(interval))
	{
		append_counter(buffer, interval->month > 0 ? SLOT_INFINITY : SLOT_MINUS_INFINITY, sign);
		return;
	}
	append_counter(buffer, SLOT_PARTS + MONTHS, (int128) interval->month * sign);
	append_counter(buffer, SLOT_PARTS + DAYS, (int128) interval->day * sign);
	append_counter(buffer, SLOT_PARTS + MICROSECONDS, (int128) interval->time * sign);
}

static bool
add_up(const Census *census, Interval *sum)
{
	bool is_above = census->of[SLOT_INFINITY] > 0;
	bool is_below = census->of[SLOT_MINUS_INFINITY] > 0;
	const char *at = census->parts;
	int128 fields[FIELDS] = {0};
	int128 amount;
	int field;

	if (is_above || is_below)
	{
		*sum = is_above ? (Interval){PG_INT64_MAX, PG_INT32_MAX, PG_INT32_MAX}
						: (Interval){PG_INT64_MIN, PG_INT32_MIN, PG_INT32_MIN};
		return is_above != is_below;
	}
	while (next_part(&at, &field, &amount))
		fields[field] = amount;
	*sum = (Interval){.time = (int64) fields[MICROSECONDS],
					  .day = (int32) fields[DAYS],
					  .month = (int32) fields[MONTHS]};
	return sum->time == fields[MICROSECONDS] && sum->day == fields[DAYS] &&
		   sum->month == fields[MONTHS] && !interval_is_infinite(sum);
}

Datum
interval_sum_result(const Output *output, const Census *sum)
{
	Interval *total = palloc(sizeof(Interval));

	if (!add_up(sum, total))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("interval out of range"));
	if (output->statistic == STATISTIC_VALUE)
		return IntervalPGetDatum(total);
	return DirectFunctionCall2(interval_div, IntervalPGetDatum(total),
							   Float8GetDatum((double) sum->of[SLOT_COUNT]));
}
