/*
 * Decides how many outer rows a Batched Index Join may read before their turn.
 *
 * A nested loop under a LIMIT never computes the later outer rows, so it does not fail on them,
 * lock them, wait for them or search for them.  We read freely only if the join will be read to its
 * end.  Otherwise we read a little ahead, and only if no expression that this evaluates can raise
 * an error.
 */
#ifndef PMACCEL_READ_AHEAD_H
#define PMACCEL_READ_AHEAD_H

#include "nodes/execnodes.h"

#define MOST_BATCH_ROWS 256

/* How much of a join's output its reader takes. */
typedef enum Demand
{
	DEMAND_UNKNOWN,
	DEMAND_PART,
	DEMAND_SURPLUS, /* a part, but of a parallel worker, which runs ahead of its reader anyway */
	DEMAND_ALL
} Demand;

typedef enum Risk
{
	RISK_UNKNOWN,
	RISK_NONE,
	RISK_OF_FAILING
} Risk;

/* Starts zeroed. */
typedef struct ReadAhead
{
	Demand demand;
	List *hash_joins; /* above us; the demand holds only while each has its hash table */
	Risk risk;
	bool leader_reads_all; /* in a parallel worker; the caller sets it */
	uint64 rows_read;      /* the caller counts these */
} ReadAhead;

/* Installs the hook that tells us how the running query is read. */
extern void read_ahead_init(void);

/* For a join that may be left early, given what its outer side costs beyond its startup. */
extern double rows_before_reading_ahead(Cost outer_run_cost);

/* In the leader of a parallel query, gives leader_reads_all for the workers. */
extern bool read_ahead_reads_all(ReadAhead *ahead, PlanState *node);

/* Call at each rescan. */
extern void read_ahead_restart(ReadAhead *ahead);

/* The most rows for the next batch of our node, whose outer child is a NestLoop. */
extern uint32 read_ahead_limit(ReadAhead *ahead, PlanState *node);

#endif
