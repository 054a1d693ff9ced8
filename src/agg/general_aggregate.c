/*
 * As in a stock plan, rows advance a fresh state, and such a state is serialized and deserialized
 * before it is combined into another fresh one.  Unlike there, that one may be serialized in turn.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "agg/general_aggregate.h"
#include "agg/keys.h"

AggState *
make_aggregate_caller(EState *estate)
{
	AggState *caller = makeNode(AggState);

	caller->ss.ps.state = estate;
	caller->curaggcontext = CreateWorkExprContext(estate);
	caller->tmpcontext = CreateExprContext(estate);
	caller->ss.ps.ps_ExprContext = caller->tmpcontext;
	return caller;
}

static HeapTuple
look_up(int cache, Oid function)
{
	HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

/* A stock plan seldom combines for an aggregate that is not parallel safe, so that goes untried. */
bool
can_combine(const Aggref *aggref)
{
	HeapTuple tuple = look_up(AGGFNOID, aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool able = OidIsValid(form->aggcombinefn) &&
				(aggref->aggtranstype != INTERNALOID ||
				 (OidIsValid(form->aggserialfn) && OidIsValid(form->aggdeserialfn)));

	ReleaseSysCache(tuple);
	return able && func_parallel(aggref->aggfnoid) == PROPARALLEL_SAFE;
}

static Oid
owner_of(Oid function)
{
	HeapTuple tuple = look_up(PROCOID, function);
	Oid owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;

	ReleaseSysCache(tuple);
	return owner;
}

/* The expression tells a polymorphic function its types.  The aggregate's owner must have rights.
 */
static FunctionCallInfo
prepare_call(GeneralAggregate *aggregate, Aggref *aggref, Expr *expression)
{
	FuncExpr *function = castNode(FuncExpr, expression);
	int count = list_length(function->args);
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(count));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	require_execute(function->funcid, owner_of(aggref->aggfnoid), OBJECT_FUNCTION);
	fmgr_info(function->funcid, info);
	fmgr_info_set_expr((Node *) function, info);
	InitFunctionCallInfoData(*call, info, count, function->inputcollid, (Node *) aggregate->caller,
							 NULL);
	return call;
}

static void
prepare_combining(GeneralAggregate *aggregate, Form_pg_aggregate form)
{
	Aggref *aggref = aggregate->description.aggref;
	Expr *expression;

	aggregate->exported_type = aggref->aggtranstype;
	build_aggregate_transfn_expr(&aggref->aggtranstype, 1, 0, false, aggref->aggtranstype,
								 aggref->inputcollid, form->aggcombinefn, InvalidOid, &expression,
								 NULL);
	aggregate->combine = prepare_call(aggregate, aggref, expression);
	if (aggref->aggtranstype != INTERNALOID)
		return;
	aggregate->exported_type = BYTEAOID;
	build_aggregate_serialfn_expr(form->aggserialfn, &expression);
	aggregate->serialize = prepare_call(aggregate, aggref, expression);
	build_aggregate_deserialfn_expr(form->aggdeserialfn, &expression);
	aggregate->deserialize = prepare_call(aggregate, aggref, expression);
}

static Transition
initial_state(HeapTuple tuple, Oid type)
{
	Transition state = {.is_started = true};
	Datum literal = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &state.null);
	Oid input_function;
	Oid parameter;

	state.is_unset = state.null;
	if (state.null)
		return state;
	getTypeInputInfo(type, &input_function, &parameter);
	state.value = OidInputFunctionCall(input_function, TextDatumGetCString(literal), parameter, -1);
	return state;
}

void
general_aggregate_init(GeneralAggregate *aggregate, Aggref *aggref, Stage stage, AggState *caller)
{
	HeapTuple tuple = look_up(AGGFNOID, aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(aggref, types);
	Expr *expression;

	aggregate->caller = caller;
	aggregate->description.aggref = aggref;
	aggregate->initial = initial_state(tuple, aggref->aggtranstype);
	get_typlenbyval(aggref->aggtranstype, &aggregate->state_length, &aggregate->state_by_value);
	if (stage != STAGE_FINALIZE)
	{
		aggregate->argument_count = count;
		build_aggregate_transfn_expr(types, count, 0, aggref->aggvariadic, aggref->aggtranstype,
									 aggref->inputcollid, form->aggtransfn, InvalidOid, &expression,
									 NULL);
		aggregate->transition = prepare_call(aggregate, aggref, expression);
	}
	if (stage != STAGE_WHOLE || can_combine(aggref))
		prepare_combining(aggregate, form);
	ReleaseSysCache(tuple);
}

void
general_aggregate_add_result(GeneralAggregate *aggregate, Aggref *aggref, Stage stage, int output)
{
	HeapTuple tuple = look_up(AGGFNOID, aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	GeneralResult *result = palloc0(sizeof(GeneralResult));

	result->output = output;
	if (stage == STAGE_PARTIAL)
		result->final = aggregate->serialize;
	else if (OidIsValid(form->aggfinalfn))
	{
		Oid types[FUNC_MAX_ARGS];
		int count = get_aggregate_argtypes(aggref, types);
		Expr *expression;

		build_aggregate_finalfn_expr(types, form->aggfinalextra ? count + 1 : 1,
									 aggref->aggtranstype, aggref->aggtype, aggref->inputcollid,
									 form->aggfinalfn, &expression);
		result->final = prepare_call(aggregate, aggref, expression);
	}
	ReleaseSysCache(tuple);
	aggregate->description.aggshared = aggregate->results != NIL;
	aggregate->results = lappend(aggregate->results, result);
}

static Datum
invoke(GeneralAggregate *aggregate, FunctionCallInfo call, bool *null)
{
	Datum result;

	aggregate->caller->curpertrans = &aggregate->description;
	call->isnull = false;
	result = FunctionCallInvoke(call);
	*null = call->isnull;
	return result;
}

/* Calls a function of one state.  Any further arguments are only there for their types. */
static Datum
convert(GeneralAggregate *aggregate, FunctionCallInfo call, Datum value, bool *null)
{
	bool pads_with_null = call != aggregate->deserialize;

	if (call == NULL)
		return value;
	if (call->flinfo->fn_strict && (*null || (pads_with_null && call->nargs > 1)))
	{
		*null = true;
		return 0;
	}
	call->args[0] = (NullableDatum){value, *null};
	for (int i = 1; i < call->nargs; i++)
		call->args[i] = (NullableDatum){0, pads_with_null};
	return invoke(aggregate, call, null);
}

/* Returns a value that lasts as long as the group. */
static Datum
keep(GeneralAggregate *aggregate, Datum value)
{
	MemoryContext group = aggregate->caller->curaggcontext->ecxt_per_tuple_memory;
	MemoryContext outer;

	if (aggregate->state_by_value ||
		(DatumIsReadWriteExpandedObject(value, false, aggregate->state_length) &&
		 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == group))
		return value;
	outer = MemoryContextSwitchTo(group);
	value = datumCopy(value, false, aggregate->state_length);
	MemoryContextSwitchTo(outer);
	return value;
}

static void
start(GeneralAggregate *aggregate, Transition *state)
{
	if (state->is_started)
		return;
	*state = aggregate->initial;
	if (!state->null)
		state->value = keep(aggregate, state->value);
}

static void
replace_value(GeneralAggregate *aggregate, Transition *state, Datum value, bool null)
{
	if (!aggregate->state_by_value && (null || state->null || value != state->value))
	{
		value = null ? 0 : keep(aggregate, value);
		if (DatumIsReadWriteExpandedObject(state->value, state->null, aggregate->state_length))
			DeleteExpandedObject(state->value);
		else if (!state->null)
			pfree(DatumGetPointer(state->value));
	}
	state->value = value;
	state->null = null;
}

/* Takes a call whose arguments after the state are set. */
static void
advance(GeneralAggregate *aggregate, Transition *state, FunctionCallInfo call)
{
	Datum value;
	bool null;

	start(aggregate, state);
	if (call->flinfo->fn_strict)
	{
		for (int i = 1; i < call->nargs; i++)
			if (call->args[i].isnull)
				return;
		if (state->is_unset && call->nargs > 1)
		{
			*state =
				(Transition){.value = keep(aggregate, call->args[1].value), .is_started = true};
			return;
		}
		if (state->null)
			return;
	}
	call->args[0] = (NullableDatum){state->value, state->null};
	value = invoke(aggregate, call, &null);
	replace_value(aggregate, state, value, null);
}

void
general_aggregate_add_row(GeneralAggregate *aggregate, const Datum *values, const bool *nulls)
{
	for (int i = 0; i < aggregate->argument_count; i++)
		aggregate->transition->args[i + 1] = (NullableDatum){values[i], nulls[i]};
	advance(aggregate, &aggregate->rows, aggregate->transition);
}

static void
combine(GeneralAggregate *aggregate, Datum value, bool null)
{
	start(aggregate, &aggregate->states);

	/*
	 * In some releases, such as 16.14 and 17.10, numeric_avg_combine and its kin make of two nulls
	 * a null pointer that is not marked as null.  Their serializers crash on it.
	 */
	if (null && aggregate->states.null)
		return;
	value = convert(aggregate, aggregate->deserialize, value, &null);
	aggregate->combine->args[1] = (NullableDatum){value, null};
	advance(aggregate, &aggregate->states, aggregate->combine);
}

/* Ends a state, and returns it in the form that "call" gives. */
static Datum
take(GeneralAggregate *aggregate, Transition *state, FunctionCallInfo call, bool *null)
{
	Datum value;

	start(aggregate, state);
	state->is_started = false;
	*null = state->null;
	value = MakeExpandedObjectReadOnly(state->value, state->null, aggregate->state_length);
	return convert(aggregate, call, value, null);
}

static void
combine_rows(GeneralAggregate *aggregate)
{
	Datum value;
	bool null;

	if (!aggregate->rows.is_started)
		return;
	value = take(aggregate, &aggregate->rows, aggregate->serialize, &null);
	combine(aggregate, value, null);
}

void
general_aggregate_add_state(GeneralAggregate *aggregate, Datum value, bool null)
{
	combine_rows(aggregate);
	combine(aggregate, value, null);
}

static Transition *
whole_state(GeneralAggregate *aggregate)
{
	if (!aggregate->states.is_started)
		return &aggregate->rows;
	combine_rows(aggregate);
	return &aggregate->states;
}

Datum
general_aggregate_export(GeneralAggregate *aggregate, bool *null)
{
	return take(aggregate, whole_state(aggregate), aggregate->serialize, null);
}

void
general_aggregate_output(GeneralAggregate *aggregate, TupleTableSlot *slot)
{
	bool null;
	Datum state = take(aggregate, whole_state(aggregate), NULL, &null);
	ListCell *cell;

	foreach(cell, aggregate->results)
	{
		GeneralResult *result = lfirst(cell);

		slot->tts_isnull[result->output] = null;
		slot->tts_values[result->output] =
			convert(aggregate, result->final, state, &slot->tts_isnull[result->output]);
	}
}
