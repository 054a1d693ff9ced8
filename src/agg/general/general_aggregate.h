/*
 * Runs any aggregate without DISTINCT or ORDER BY through its own support functions, for
 * grouper_general.c.
 */
#ifndef PMACCEL_AGG_GENERAL_AGGREGATE_H
#define PMACCEL_AGG_GENERAL_AGGREGATE_H

#include "executor/nodeAgg.h"

#include "agg/general/input.h"
#include "agg/records/stage.h"

/* One group's transition state for one GeneralAggregate. */
typedef struct Transition
{
	Datum value;
	bool null;
	bool is_unset; /* a strict function has yet to take its first input as the state */
} Transition;

typedef struct GeneralResult
{
	int output;                     /* its column of the scan tuple */
	int16 length;                   /* typlen of that column */
	FunctionCallInfo final;         /* in STAGE_PARTIAL, the serialization function; may be NULL */
	AggStatePerAggData description; /* what AggGetAggref() looks at in that function */
} GeneralResult;

/* How one state is computed.  Aggregates may share it, as sum and avg of one numeric do. */
typedef struct GeneralAggregate
{
	/* Set by the caller.  In STAGE_FINALIZE the one input is a partial state. */
	Input *inputs;
	bool has_filter;
	Input filter;

	AggState *caller;
	AggStatePerTransData description; /* what AggGetAggref() and AggStateIsShared() look at */
	FunctionCallInfo transition;      /* in STAGE_FINALIZE, the combine function */
	FunctionCallInfo deserialize;     /* NULL unless the input is a serialized state */
	List *results;                    /* of GeneralResult */
	bool final_spoils_state;          /* FINALFUNC_MODIFY = READ_WRITE */
	Transition initial;
	int16 state_length;
	bool state_by_value;
} GeneralAggregate;

/*
 * Makes the AggState that support functions expect as their fmgr context.  Before each of the calls
 * below, the caller points its "curaggcontext" at the context in which the group's states live.
 */
extern AggState *make_aggregate_caller(EState *estate);

extern void general_aggregate_init(GeneralAggregate *aggregate, Aggref *aggref, Stage stage,
								   AggState *caller);
extern void general_aggregate_add_result(GeneralAggregate *aggregate, Aggref *aggref, Stage stage,
										 int output);

extern void general_aggregate_start(GeneralAggregate *aggregate, Transition *state);

/* Evaluates FILTER and the arguments on the context's scan tuple, and advances the state. */
extern void general_aggregate_advance(GeneralAggregate *aggregate, Transition *state,
									  ExprContext *context);

/* Stores each of the results in its column of the slot. */
extern void general_aggregate_output(GeneralAggregate *aggregate, const Transition *state,
									 TupleTableSlot *slot);

#endif
