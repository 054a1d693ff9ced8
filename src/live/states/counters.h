/*
 * The section of a state for a count or a sum: a list of integer counters, each after the number of
 * its slot, in the order of the slots.  A counter of zero is left out, and SLOT_END ends the list.
 *
 * A value always adds the same amounts to the same slots, and taking it away subtracts them.  So a
 * row that has come and gone leaves no trace: no rounding error, no NaN, and no greater scale.
 */
#ifndef PMACCEL_LIVE_COUNTERS_H
#define PMACCEL_LIVE_COUNTERS_H

#include "live/states/shape.h"

enum
{
	SLOT_END,
	SLOT_COUNT, /* of the values that are not null */
	SLOT_TRUE,
	SLOT_NAN,
	SLOT_INFINITY,
	SLOT_MINUS_INFINITY,
	SLOT_MINUS_ZERO,
	SLOT_PARTS /* the first of those for the parts of a number; each kind of sum has its own */
};

/* The counters below SLOT_PARTS. */
typedef struct Census
{
	int64 of[SLOT_PARTS];
	const char *parts; /* the rest of the list */
} Census;

static inline void
append_counter(StringInfo buffer, uint32 slot, int128 amount)
{
	char *out = reserve_bytes(buffer, 2 * MAX_NUMBER_BYTES);

	if (amount != 0)
		buffer->len = (int) (put_signed(put_unsigned(out, slot), amount) - buffer->data);
}

/* Reads a counter from Census.parts.  *part counts from SLOT_PARTS. */
static inline bool
next_part(const char **at, int *part, int128 *amount)
{
	uint64 slot = get_unsigned(at);

	if (slot == SLOT_END)
		return false;
	*part = (int) (slot - SLOT_PARTS);
	*amount = get_signed(at);
	return true;
}

/*
 * For each kind of sum, the first function appends the counters after SLOT_COUNT for one value,
 * whose "sign" is 1 if it is added and -1 if it is taken.  The second gives an aggregate's result,
 * which is not null.  "squares" is set only for a variance or a deviation.
 */
extern void decimal_sum_append(StringInfo buffer, const Measure *measure, Datum value, int sign);
extern Datum decimal_sum_result(const Output *output, const Census *sum, const Census *squares);
extern void float_sum_append(StringInfo buffer, const Measure *measure, Datum datum, int sign);
extern Datum float_sum_result(const Output *output, const Census *sum, const Census *squares);
extern void interval_sum_append(StringInfo buffer, Datum value, int sign);
extern Datum interval_sum_result(const Output *output, const Census *sum);

#endif
