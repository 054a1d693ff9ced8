/*
 * The values of a group's aggregates, from its whole state.  A read of a live view calls this.
 */
#ifndef PMACCEL_LIVE_RESULTS_H
#define PMACCEL_LIVE_RESULTS_H

#include "live/states/shape.h"

/* "sections" and "rows" are from state_sections().  The result is in the current memory context. */
extern Datum output_result(const Shape *shape, const Output *output, const char *const *sections,
						   int64 rows, bool *null);

#endif
