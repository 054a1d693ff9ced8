/*
 * The stretches of an index that a scan must read: one for each combination of the values that its
 * leading columns may equal, narrowed by limits on the column after those.
 */
#ifndef PMACCEL_B3TREE_RANGES_H
#define PMACCEL_B3TREE_RANGES_H

#include "am/b3tree/conditions.h"

/* One end of a range: values for its leading columns. */
typedef struct RangeEnd
{
	int count;
	struct
	{
		const OperandType *type; /* NULL for an SQL NULL */
		Operand operand;
	} values[INDEX_MAX_KEYS];
	WordBody uuid;
} RangeEnd;

typedef struct Ranges
{
	const KeyLayout *layout;
	int64 count;
	bool needs_filter; /* some conditions are not implied */
	int equal_count;
	const Condition *equal[INDEX_MAX_KEYS];

	/* On the next column, in the index's order.  Either may be NULL. */
	const Condition *limits[2];
	bool excludes_nulls;

	RangeEnd ends[2];
} Ranges;

/* Also marks the conditions that the ranges imply. */
extern void ranges_set(Ranges *ranges, Conditions *conditions);

/* The ends of a range, good until the next call.  Ranges are numbered in the index's order. */
extern void ranges_get(Ranges *ranges, int64 number, B3Place *lower, B3Place *upper);

#endif
