/*
 * Any aggregate without DISTINCT or ORDER BY, run through its own functions, one group at a time.
 */
#ifndef PMACCEL_AGG_GENERAL_AGGREGATE_H
#define PMACCEL_AGG_GENERAL_AGGREGATE_H

#include "executor/nodeAgg.h"

#include "agg/record.h"
#include "agg/stage.h"

typedef struct Transition
{
	Datum value;
	bool null;
	bool is_unset; /* a strict function has yet to take its first input for the state */
	bool is_started;
} Transition;

typedef struct GeneralResult
{
	int output; /* its column of the scan tuple */
	FunctionCallInfo final;
} GeneralResult;

/* One state.  Several aggregates may share it, as sum and avg of one numeric do. */
typedef struct GeneralAggregate
{
	/* Its place in the node, which the caller sets. */
	int first_argument_field;
	int state_field;
	Input *inputs;
	bool has_filter;
	Input filter;
	Flag rejected; /* by the filter */

	int argument_count;
	Oid exported_type; /* of a state outside the node; invalid if states cannot be combined */

	AggState *caller;
	AggStatePerTransData description; /* what AggGetAggref looks at */
	FunctionCallInfo transition;
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	List *results;
	Transition initial;
	int16 state_length;
	bool state_by_value;

	/* The states so far, combined, and the state of the rows that came after them. */
	Transition states;
	Transition rows;
} GeneralAggregate;

/*
 * Makes what aggregate functions expect to be called by.  A group's states live in the context
 * "curaggcontext", to be reset between groups, and functions run in "tmpcontext".
 */
extern AggState *make_aggregate_caller(EState *estate);

/* Whether the aggregate's author has promised that its states can be combined. */
extern bool can_combine(const Aggref *aggref);

extern void general_aggregate_init(GeneralAggregate *aggregate, Aggref *aggref, Stage stage,
								   AggState *caller);
extern void general_aggregate_add_result(GeneralAggregate *aggregate, Aggref *aggref, Stage stage,
										 int output);

extern void general_aggregate_add_row(GeneralAggregate *aggregate, const Datum *values,
									  const bool *nulls);
extern void general_aggregate_add_state(GeneralAggregate *aggregate, Datum value, bool null);

/* Either ends the group. */
extern Datum general_aggregate_export(GeneralAggregate *aggregate, bool *null);
extern void general_aggregate_output(GeneralAggregate *aggregate, TupleTableSlot *slot);

#endif
