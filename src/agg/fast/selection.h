/*
 * Finds percentiles of one group's values without sorting them, for sides.c.
 */
#ifndef PMACCEL_AGG_SELECTION_H
#define PMACCEL_AGG_SELECTION_H

#include "storage/buffile.h"

#include "agg/states/state.h"

/* The values are kept as unsigned words that compare in the percentile's order. */
typedef struct Selection
{
	Ordering ordering;
	uint64 *values;
	size_t count; /* of those in memory */
	size_t room;
	size_t most; /* the limit of "room" */
	BufFile *file;
	uint64 file_count;
	uint64 file_size; /* the largest so far, in bytes */
	uint64 random;
} Selection;

/* A Sort holds this many bytes of work_mem for each value.  We hold as many values, in a word each.
 */
#define SORTED_VALUE_BYTES 24

static inline size_t
selection_memory_limit(void)
{
	return (size_t) work_mem * 1024 / SORTED_VALUE_BYTES * sizeof(uint64);
}

/* Allocates in the current memory context. */
extern void selection_begin(Selection *selection, Ordering ordering);

/* Adds a field of some records, where it is not null. */
extern void selection_add(Selection *selection, const CbtBatch *batch, const Field *field,
						  const uint32 *records, uint32 count);

/* Computes percentile_cont() if "is_continuous", and otherwise percentile_disc(). */
extern Datum selection_percentile(Selection *selection, double fraction, bool is_continuous,
								  bool *null);

/* Drops the values, to start on another group. */
extern void selection_clear(Selection *selection);

#endif
