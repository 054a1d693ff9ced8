/*
 * The ranges of a b3tree or buckethash index that a scan must read.  The methods' scan.c calls
 * ranges_restart() at each rescan, and ranges_get() for each range in turn.
 *
 * There is one range for each combination of the values that the leading columns may equal.  Limits
 * on the next column narrow them all.  So "a IN (1, 2) AND b > 5" has two.  Ranges are computed
 * from their number when needed, and take no memory.
 */
#ifndef PMACCEL_ORDERED_RANGES_H
#define PMACCEL_ORDERED_RANGES_H

#include "access/genam.h"
#include "access/relscan.h"

#include "am/methods/ordered/conditions.h"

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

	/*
	 * Set for one equality on a word column, as on the inner side of most joins.  A rescan then
	 * changes only "word", and the fields below are not used.
	 */
	bool is_word_lookup;
	uint64 word;

	int equal_count;
	const Condition *equal[INDEX_MAX_KEYS];

	/* On the next column, in the index's order.  Either may be NULL. */
	const Condition *limits[2];
	bool excludes_nulls;

	RangeEnd ends[2];
} Ranges;

static inline void
ranges_init(Ranges *ranges)
{
	ranges->is_word_lookup = false;
}

/* The general case of ranges_restart(). */
extern void ranges_set(Ranges *ranges, Conditions *conditions, IndexScanDesc scan,
					   MemoryContext memory);

/*
 * Works out the conditions and ranges for scan->keyData.  May reset "memory", and puts there what
 * is needed until the next call.
 */
static inline void
ranges_restart(Ranges *ranges, Conditions *conditions, IndexScanDesc scan, MemoryContext memory)
{
	if (ranges->is_word_lookup && scan->keyData->sk_flags == 0)
		ranges->word = word_of(conditions->types->kind, scan->keyData->sk_argument);
	else
		ranges_set(ranges, conditions, scan, memory);
}

extern void ranges_work_out(Ranges *ranges, int64 number, B3Place *lower, B3Place *upper);

/* The ends of a range, good until the next call.  Ranges are numbered in the index's order. */
static inline void
ranges_get(Ranges *ranges, int64 number, B3Place *lower, B3Place *upper)
{
	if (!ranges->is_word_lookup)
	{
		ranges_work_out(ranges, number, lower, upper);
		return;
	}
	*lower = (B3Place){.key = keys_start(ranges->layout, ranges->word, false, B3_FIRST_ROW)};
	*upper = (B3Place){.key = keys_start(ranges->layout, ranges->word, false, B3_LAST_ROW)};
}

#endif
