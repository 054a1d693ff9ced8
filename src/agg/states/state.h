/*
 * The fast paths: built-in aggregates computed without their support functions.  Each state is a
 * few words of a record, and perhaps a field of its body, so two records of a group can be merged
 * wherever they meet.  A Store runs them, and the planner's side asks which aggregates have one.
 *
 * A row whose input is null, or which FILTER rejects, gets the state that changes nothing when it
 * is merged: zero for a sum, the greatest value for a minimum.  So most loops need not test for
 * nulls.
 */
#ifndef PMACCEL_AGG_STATE_H
#define PMACCEL_AGG_STATE_H

#include "agg/records/record.h"
#include "agg/records/stage.h"
#include "agg/records/vector.h"

/* Each comment lists the words of the state.  "Wide" sums, of bigint, have 128 bits. */
typedef enum StateKind
{
	STATE_NONE,

	/* integers.c */
	STATE_COUNT,    /* count */
	STATE_SUM,      /* sum */
	STATE_AVG,      /* sum, count */
	STATE_WIDE_SUM, /* low half, high half */
	STATE_WIDE_AVG, /* low half, high half, count */
	STATE_MIN,      /* value */
	STATE_MAX,      /* value */

	/* floats.c */
	STATE_FLOAT_SUM,     /* sum */
	STATE_FLOAT_AVG,     /* sum, gap (see merge_averages()), count */
	STATE_FLOAT_MOMENTS, /* sum, sum of squared deviations, count */
	STATE_FLOAT_MIN,     /* value */
	STATE_FLOAT_MAX,     /* value */

	/* decimals.c */
	STATE_DECIMAL_SUM,     /* low half, high half, tally; and a field */
	STATE_DECIMAL_MOMENTS, /* the same for the values, and again for their squares */

	/* extremes.c */
	STATE_LONG_MIN, /* only a field */
	STATE_LONG_MAX
} StateKind;

/* Which result is wanted of a state that has several. */
typedef enum Statistic
{
	STATISTIC_VALUE,
	STATISTIC_MEAN,
	STATISTIC_VAR_POP,
	STATISTIC_VAR_SAMP,
	STATISTIC_STDDEV_POP,
	STATISTIC_STDDEV_SAMP
} Statistic;

/* What a state is given. */
typedef enum Source
{
	SOURCE_ROWS,
	SOURCE_DISTINCT,  /* each of the group's values once */
	SOURCE_PERCENTILE /* only the aggregate's result, which the state passes on as a STATE_SUM */
} Source;

typedef struct FastPath
{
	StateKind kind; /* STATE_NONE if the aggregate has no fast path */
	Statistic statistic;
	Source source;
} FastPath;

/* The order in which a percentile counts its values. */
typedef struct Ordering
{
	bool is_float;
	bool is_descending;
	int16 length;
} Ordering;

typedef struct State
{
	StateKind kind;
	int column;     /* its first word */
	int field;      /* its first field */
	Flag seen;      /* whether any input was not null, for a state of words without a count */
	Flag is_scaled; /* for a sum or average of floats; see merge_sum() */
	int16 input_length;
	bool is_text; /* a long extreme is of text, and otherwise of numerics */
	Oid collation;
	Vector *rests; /* the fields of decimal sums, for the staged rows */

	const Vector *input; /* the caller sets this before state_start() */
} State;

/* Pairs of records to merge.  The later ones are either staged rows, or in the batch as well. */
typedef struct Merge
{
	const Layout *layout;
	Cbt *tree;
	const CbtBatch *into;
	const CbtBatch *from;
	const Vector *const *staged_fields; /* NULL if "from" is the batch */
	const CbtPair *pairs;
	uint32 count;
	MemoryContext scratch;
} Merge;

/* A state as it is in one record. */
typedef struct Stored
{
	const State *state;
	const Layout *layout;
	const CbtBatch *batch;
	uint32 record;
} Stored;

/* kinds.c */
extern FastPath fast_path(const Aggref *aggref, Stage stage);
extern bool percentile_ordering(const Aggref *aggref, Ordering *ordering);

/* state.c */
extern int state_words(StateKind kind);

/* Adds the state's words, flags and fields to the layout. */
extern void state_init(State *state, StateKind kind, Layout *layout, Oid input_type, Oid collation);

/*
 * Makes the states of so many staged rows from state->input, and sets the state's items of
 * "fields".  The caller sets the flags.  Values for those fields are made in the current context.
 */
extern void state_start(const State *state, const CbtBatch *staged, const Vector **fields,
						int count);

/* The caller merges the "seen" flags of all states at once. */
extern void state_merge(const State *state, const Merge *merge);

/* A result that is passed by reference points into the batch or the current context. */
extern Datum state_result(const Stored *stored, Statistic statistic, bool *null);

/* Returns the field of a state, or zero if it is null.  It may be copied to the current context. */
extern Datum state_field(const Layout *layout, const CbtBatch *batch, uint32 record, int field);

/* The same for the later record of a pair. */
extern Datum merge_field(const Merge *merge, CbtPair pair, int field);

/* The three steps above, for each family of states. */
extern void integers_start(const State *state, const CbtBatch *staged, int count);
extern void integers_merge(const State *state, const Merge *merge);
extern Datum integers_result(const Stored *stored, bool *null);
extern void floats_start(const State *state, const CbtBatch *staged, int count);
extern void floats_merge(const State *state, const Merge *merge);
extern Datum floats_result(const Stored *stored, Statistic statistic, bool *null);
extern void decimals_start(const State *state, const CbtBatch *staged, const Vector **fields,
						   int count);
extern void decimals_merge(const State *state, const Merge *merge);
extern Datum decimals_result(const Stored *stored, Statistic statistic, bool *null);
extern void extremes_merge(const State *state, const Merge *merge);

/* A variance or a deviation, from the sums of some numerics and of their squares. */
extern Datum decimals_spread(Datum sum, Datum squares, int64 count, Statistic statistic);

static inline bool
state_takes_decimals(StateKind kind)
{
	return kind == STATE_DECIMAL_SUM || kind == STATE_DECIMAL_MOMENTS;
}

/* Whether the state's one word is the aggregate's result, as a Datum. */
static inline bool
state_is_result(StateKind kind)
{
	return kind == STATE_COUNT || kind == STATE_SUM || kind == STATE_MIN || kind == STATE_MAX;
}

static inline bool
state_is_long(StateKind kind)
{
	return kind == STATE_LONG_MIN || kind == STATE_LONG_MAX;
}

static inline uint64
stored_word(const Stored *stored, int word)
{
	return cbt_column(stored->batch, stored->state->column + word)[stored->record];
}

/* The fewest values of which the statistic is not null. */
static inline int
least_count(Statistic statistic)
{
	return statistic == STATISTIC_VAR_SAMP || statistic == STATISTIC_STDDEV_SAMP ? 2 : 1;
}

#endif
