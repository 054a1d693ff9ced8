/*
 * Computes date_trunc() and the cast to date for a vector of timestamps, for evaluate.c.
 *
 * Those functions convert each timestamp to a calendar date and back, which takes longer than all
 * else that the node does with a row.  But to a day or a longer unit, the result depends only on
 * the local day.  So we call the function once for each day, and remember its result.  An hour or a
 * minute is cut off by arithmetic.  Both need the time zone's offset, which is remembered for each
 * day of UTC; on a day when the offset changes, the function is called for every row.
 */
#include "postgres.h"

#include "datatype/timestamp.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "agg/feed/step.h"
#include "agg/records/record.h"

/* Eleven years.  A day takes the place of any other with the same low bits. */
#define REMEMBERED_DAYS 4096

/*
 * We count from this many days before PostgreSQL's epoch, so that division rounds down.  Times
 * further from the epoch, in either direction, are left to the function.
 */
#define REACH_DAYS 700000
#define REACH (REACH_DAYS * USECS_PER_DAY)

#define CHANGING_OFFSET PG_INT32_MIN

/* In both of these a "day" of zero means none, since the first day within reach is not used. */
typedef struct DayOffset
{
	uint32 day;
	int32 seconds;
} DayOffset;

typedef struct DayResult
{
	uint32 day;
	Datum value;
} DayResult;

struct Calendar
{
	bool has_zone;
	uint64 unit; /* in microseconds; that of a day stands for all longer ones too */
	DayOffset offsets[REMEMBERED_DAYS];
	DayResult results[REMEMBERED_DAYS];
};

static uint64
unit_of(const Expr *argument)
{
	static const char *const days_or_more[] = {"day", "week", "month", "quarter", "year"};
	char *name;

	if (!IsA(argument, Const) || ((const Const *) argument)->constisnull)
		return 0;
	name = TextDatumGetCString(((const Const *) argument)->constvalue);
	for (size_t i = 0; i < lengthof(days_or_more); i++)
		if (pg_strcasecmp(name, days_or_more[i]) == 0)
			return USECS_PER_DAY;
	if (pg_strcasecmp(name, "hour") == 0)
		return USECS_PER_HOUR;
	return pg_strcasecmp(name, "minute") == 0 ? USECS_PER_MINUTE : 0;
}

Calendar *
calendar_create(Oid function, List *arguments)
{
	uint64 unit = 0;
	Calendar *calendar;

	if (function == F_DATE_TIMESTAMP || function == F_DATE_TIMESTAMPTZ)
		unit = USECS_PER_DAY;
	else if (function == F_DATE_TRUNC_TEXT_TIMESTAMP || function == F_DATE_TRUNC_TEXT_TIMESTAMPTZ)
		unit = unit_of(linitial(arguments));
	if (unit == 0)
		return NULL;
	calendar = palloc(sizeof(Calendar));
	calendar->has_zone =
		function == F_DATE_TIMESTAMPTZ || function == F_DATE_TRUNC_TEXT_TIMESTAMPTZ;
	calendar->unit = unit;
	return calendar;
}

void
calendar_forget(Calendar *calendar)
{
	if (calendar == NULL)
		return;
	memset(calendar->offsets, 0, sizeof(calendar->offsets));
	memset(calendar->results, 0, sizeof(calendar->results));
}

static pg_noinline int32
find_offset(uint32 day)
{
	pg_time_t start =
		((pg_time_t) day - REACH_DAYS + POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
	pg_time_t boundary;
	long before;
	long after;
	int is_summer;
	int found = pg_next_dst_boundary(&start, &before, &is_summer, &boundary, &after, &is_summer,
									 session_timezone);
	const struct pg_tm *local = pg_localtime(&start, session_timezone);

	if (found < 0 || (found > 0 && boundary < start + SECS_PER_DAY) || local == NULL ||
		local->tm_gmtoff != before || labs(before) >= SECS_PER_DAY)
		return CHANGING_OFFSET;
	return (int32) before;
}

/* Gives the local time, counted from the start of our reach, or returns false. */
static inline bool
to_local(Calendar *calendar, Timestamp time, uint64 *local)
{
	uint32 day;
	DayOffset *offset;

	if (time < -REACH + 2 * USECS_PER_DAY || time > REACH)
		return false;
	*local = time + REACH;
	if (!calendar->has_zone)
		return true;
	day = (uint32) (*local / USECS_PER_DAY);
	offset = &calendar->offsets[day % REMEMBERED_DAYS];
	if (unlikely(offset->day != day))
		*offset = (DayOffset){day, find_offset(day)};
	*local += offset->seconds * USECS_PER_SEC;
	return offset->seconds != CHANGING_OFFSET;
}

static pg_noinline Datum
call_function(Step *step, int row)
{
	Datum result;

	for (int i = 0; i < step->call->nargs; i++)
		step->call->args[i].value = step->arguments[i]->vector.values[row];
	result = FunctionCallInvoke(step->call);
	reset_if_used(CurrentMemoryContext);
	return result;
}

static inline Datum
cut_down(Step *step, int row, Timestamp time)
{
	Calendar *calendar = step->calendar;
	DayResult *result;
	uint64 local;
	uint32 day;

	if (!to_local(calendar, time, &local))
		return call_function(step, row);
	if (calendar->unit == USECS_PER_HOUR)
		return Int64GetDatum(time - (int64) (local % USECS_PER_HOUR));
	if (calendar->unit == USECS_PER_MINUTE)
		return Int64GetDatum(time - (int64) (local % USECS_PER_MINUTE));
	day = (uint32) (local / USECS_PER_DAY);
	result = &calendar->results[day % REMEMBERED_DAYS];
	if (unlikely(result->day != day))
		*result = (DayResult){day, call_function(step, row)};
	return result->value;
}

void
calendar_evaluate(Step *step, int count)
{
	const Vector *times = &step->arguments[step->call->nargs - 1]->vector;

	for (int i = 0; i < count; i++)
	{
		step->vector.nulls[i] = times->nulls[i];
		if (!times->nulls[i])
			step->vector.values[i] = cut_down(step, i, DatumGetInt64(times->values[i]));
	}
}
