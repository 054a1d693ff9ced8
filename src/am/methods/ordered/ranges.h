/*
 * The ranges of a b3tree or buckethash index that a scan must read.  The methods' scans call
 * ranges_restart() at each rescan, and then go from range to range in their own direction.
 *
 * A range has one value for each of the leading columns, and limits on the next.  Those values come
 * from a column's list, as in "a IN (1, 2) AND b > 5".  A column without a list is *skipped*: it
 * takes each value that the index has.  So nobody enumerates ranges.  The scan reads one entry past
 * a range, and ranges_seek() works out from that the first range that can still have matches.
 * Where we must learn a column's next value, the range is empty, and serves only to find that
 * entry.
 *
 * A row comparison gives limits that hold only under the values before them; see conditions.h.
 */
#ifndef PMACCEL_ORDERED_RANGES_H
#define PMACCEL_ORDERED_RANGES_H

#include "access/genam.h"
#include "access/relscan.h"

#include "am/methods/ordered/rules.h"

/* One end of a range: before or after all entries that begin with some values. */
typedef struct RangeEnd
{
	int count;
	bool is_after;
	TypedOperand values[INDEX_MAX_KEYS];
	WordBody uuid;
} RangeEnd;

typedef struct Ranges
{
	Rules rules;
	bool backward;

	/*
	 * Set for one equality on a word column, as on the inner side of most joins.  A rescan then
	 * changes only "word".
	 */
	bool is_word_lookup;
	uint64 word;

	int chosen_count; /* the present range's leading values */
	RangeEnd ends[2]; /* by Side */
	TupleRoom tuple;  /* for the key that ranges_seek() was given */
} Ranges;

typedef enum Sought
{
	SOUGHT_INSIDE, /* the key lies in the range */
	SOUGHT_AHEAD,  /* the range begins beyond the key */
	SOUGHT_NOTHING
} Sought;

static inline void
ranges_init(Ranges *ranges, const KeyLayout *layout)
{
	rules_init(&ranges->rules, layout);
	ranges->is_word_lookup = false;
}

/* The general case of ranges_restart(). */
extern void ranges_set(Ranges *ranges, Conditions *conditions, IndexScanDesc scan,
					   MemoryContext memory);

/*
 * Works out the conditions and rules for scan->keyData.  May reset "memory", and puts there what is
 * needed until the next call.
 */
static inline void
ranges_restart(Ranges *ranges, Conditions *conditions, IndexScanDesc scan, MemoryContext memory)
{
	if (ranges->is_word_lookup && scan->keyData->sk_flags == 0)
		ranges->word = ranges->ends[LOWER].values[0].operand =
			ranges->ends[UPPER].values[0].operand =
				word_of(conditions->types->kind, scan->keyData->sk_argument);
	else
		ranges_set(ranges, conditions, scan, memory);
}

/*
 * These choose the present range, unless Rules.is_single has made it the only one.  The rules must
 * not be impossible.  The first goes to the first range in a direction.
 */
extern void ranges_begin(Ranges *ranges, bool backward);

/* The range that has a key, or else the next.  The key's body must outlast the range. */
extern Sought ranges_seek(Ranges *ranges, const B3Key *key, bool backward);

/* The range after the present one, whatever the index holds.  Returns false if there is none. */
extern bool ranges_next(Ranges *ranges);

extern B3Place range_end_place(const KeyLayout *layout, RangeEnd *end);

/* The ends of the present range, good until it changes. */
static inline void
ranges_get(Ranges *ranges, B3Place places[2])
{
	const KeyLayout *layout = ranges->rules.layout;

	if (ranges->is_word_lookup)
	{
		places[LOWER] = (B3Place){.key = keys_start(layout, ranges->word, false, B3_FIRST_ROW)};
		places[UPPER] = (B3Place){.key = keys_start(layout, ranges->word, false, B3_LAST_ROW)};
		return;
	}
	places[LOWER] = range_end_place(layout, &ranges->ends[LOWER]);
	places[UPPER] = range_end_place(layout, &ranges->ends[UPPER]);
}

/* The scan's one condition, if that is a list of so many values for an index of one word column. */
static inline const Condition *
ranges_long_word_list(const Ranges *ranges, int least_values)
{
	const Rules *rules = &ranges->rules;
	const Condition *list = rules->columns->list;

	return rules->layout->form == FORM_WORD && !rules->needs_filter && list != NULL &&
				   list->count >= least_values
			   ? list
			   : NULL;
}

/* Makes an end of all the values of a stored key.  They may point into its body or the room. */
extern void range_end_of_key(const Rules *rules, const B3Key *key, TupleRoom *room, RangeEnd *end);

#endif
