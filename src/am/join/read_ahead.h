/*
 * Decides how many outer rows a Batched Index Join may read before their turn.
 *
 * A nested loop under a LIMIT never computes the later outer rows, so it does not fail on them,
 * lock them or wait for them.  We read freely only if the join will be read to its end.  Otherwise
 * we read a little ahead, and only if no expression that this evaluates can raise an error.
 */
#ifndef PMACCEL_READ_AHEAD_H
#define PMACCEL_READ_AHEAD_H

#include "nodes/execnodes.h"

#define MOST_BATCH_ROWS 256

/* For a join that may be left early. */
#define ROWS_BEFORE_READING_AHEAD 128

typedef enum Freedom
{
	FREEDOM_UNKNOWN,
	FREEDOM_FULL,
	FREEDOM_UNTESTED, /* it may be left early, and we have yet to look at its expressions */
	FREEDOM_LITTLE,
	FREEDOM_NONE
} Freedom;

/* Starts zeroed. */
typedef struct ReadAhead
{
	Freedom freedom;
	uint64 rows_read; /* the caller counts these, from the last rescan on */
} ReadAhead;

/* Installs the hook that tells us how the running query is read. */
extern void read_ahead_init(void);

/* The most rows for the next batch of our node, whose outer child is a NestLoop. */
extern uint32 read_ahead_limit(ReadAhead *ahead, PlanState *node);

#endif
