/*
 * The fast paths: built-in count, sum, avg, min and max, computed without their support functions.
 * Each state is a few words of a record, so the tree can merge two records of a group wherever they
 * meet.  The Grouper runs them, and the planner's side asks which aggregates have one.
 */
#ifndef PMACCEL_AGG_WORD_AGGREGATE_H
#define PMACCEL_AGG_WORD_AGGREGATE_H

#include "agg/record.h"
#include "agg/stage.h"

/* Each comment lists the words of the state.  "Wide" sums, of bigint, have 128 bits. */
typedef enum WordKind
{
	WORD_NONE,
	WORD_COUNT,     /* count */
	WORD_SUM,       /* sum */
	WORD_AVG,       /* sum, count */
	WORD_WIDE_SUM,  /* low half, high half */
	WORD_WIDE_AVG,  /* low half, high half, count */
	WORD_MIN,       /* value */
	WORD_MAX,       /* value */
	WORD_FLOAT_SUM, /* sum */
	WORD_FLOAT_AVG, /* sum, gap (see merge_float_averages()), count */
	WORD_FLOAT_MIN, /* value */
	WORD_FLOAT_MAX  /* value */
} WordKind;

typedef struct WordAggregate
{
	WordKind kind;
	int output;     /* its column of the scan tuple */
	int column;     /* the first word of its state */
	Flag seen;      /* whether any input was not null, for a state without a count */
	Flag is_scaled; /* for a sum or average of floats; see merge_float_sum() */
	int16 input_length;
	bool has_input;
	Input input;
	bool has_filter;
	Input filter;
	Staged staged; /* a row that FILTER rejects counts as null */
} WordAggregate;

/* WORD_NONE if the aggregate has no fast path at this stage. */
extern WordKind word_kind(const Aggref *aggref, Stage stage);

extern int word_state_size(WordKind kind);

/* Adds the state's words and flags to the layout.  The caller has set aggregate->kind. */
extern void word_aggregate_init(WordAggregate *aggregate, Layout *layout, Oid input_type);

/* Makes the states of the staged rows, in records whose "seen" flag is clear. */
extern void word_aggregate_start(const WordAggregate *aggregate, const CbtBatch *batch,
								 uint32 first_record, int count);

/*
 * Merges the states of each pair of records.  The caller merges the "seen" flags of all aggregates
 * at once.
 */
extern void word_aggregate_merge(const WordAggregate *aggregate, const CbtBatch *batch,
								 const CbtPair *pairs, uint32 count);

extern Datum word_aggregate_result(const WordAggregate *aggregate, const CbtBatch *batch,
								   uint32 record, bool *null);

#endif
