/*
 * Calls an aggregate's support functions, for grouper_general.c.
 *
 * The calls are those that nodeAgg.c makes at the same stage of a plan, in the same order.  Above
 * all, a state is serialized only in STAGE_PARTIAL and combined only in STAGE_FINALIZE.  A combine
 * function may be lossy, and a serialization function may fail or depend on the session, so we call
 * them only where the stock planner has itself decided that partial aggregation is allowed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "agg/general/general_aggregate.h"
#include "agg/records/catalog.h"

AggState *
make_aggregate_caller(EState *estate)
{
	AggState *caller = makeNode(AggState);

	caller->ss.ps.state = estate;
	caller->tmpcontext = CreateExprContext(estate);
	caller->ss.ps.ps_ExprContext = caller->tmpcontext;
	return caller;
}

/*
 * Prepares the call of a support function.  "expression" is a FuncExpr from which a polymorphic
 * function learns its types.  As in nodeAgg.c, it is the aggregate's owner who needs EXECUTE on the
 * function, and not the current user.
 */
static FunctionCallInfo
prepare_call(GeneralAggregate *aggregate, Aggref *aggref, Expr *expression)
{
	FuncExpr *function = castNode(FuncExpr, expression);
	int count = list_length(function->args);
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(count));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	require_execute(function->funcid, aggregate_owner(aggref), OBJECT_FUNCTION);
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

	Assert(OidIsValid(form->aggcombinefn));
	build_aggregate_transfn_expr(&aggref->aggtranstype, 1, 0, false, aggref->aggtranstype,
								 aggref->inputcollid, form->aggcombinefn, InvalidOid, &expression,
								 NULL);
	aggregate->transition = prepare_call(aggregate, aggref, expression);
	if (aggref->aggtranstype != INTERNALOID)
		return;
	build_aggregate_deserialfn_expr(form->aggdeserialfn, &expression);
	aggregate->deserialize = prepare_call(aggregate, aggref, expression);
}

static Transition
initial_state(HeapTuple tuple, Oid type)
{
	Transition state = {0};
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
	HeapTuple tuple = look_up_aggregate(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(aggref, types);
	Expr *expression;

	aggregate->caller = caller;
	aggregate->description.aggref = aggref;
	aggregate->initial = initial_state(tuple, aggref->aggtranstype);
	get_typlenbyval(aggref->aggtranstype, &aggregate->state_length, &aggregate->state_by_value);
	if (stage == STAGE_FINALIZE)
		prepare_combining(aggregate, form);
	else
	{
		build_aggregate_transfn_expr(types, count, 0, aggref->aggvariadic, aggref->aggtranstype,
									 aggref->inputcollid, form->aggtransfn, InvalidOid, &expression,
									 NULL);
		aggregate->transition = prepare_call(aggregate, aggref, expression);
	}
	ReleaseSysCache(tuple);
}

void
general_aggregate_add_result(GeneralAggregate *aggregate, Aggref *aggref, Stage stage, int output)
{
	HeapTuple tuple = look_up_aggregate(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	GeneralResult *result = palloc0(sizeof(GeneralResult));
	Expr *expression;

	result->description.aggref = aggref;
	result->output = output;
	result->length = get_typlen(aggref->aggtype);
	if (stage == STAGE_PARTIAL && aggref->aggtranstype == INTERNALOID)
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expression);
		result->final = prepare_call(aggregate, aggref, expression);
	}
	else if (stage != STAGE_PARTIAL && OidIsValid(form->aggfinalfn))
	{
		Oid types[FUNC_MAX_ARGS];
		int count = get_aggregate_argtypes(aggref, types);

		build_aggregate_finalfn_expr(types, form->aggfinalextra ? count + 1 : 1,
									 aggref->aggtranstype, aggref->aggtype, aggref->inputcollid,
									 form->aggfinalfn, &expression);
		result->final = prepare_call(aggregate, aggref, expression);
		aggregate->final_spoils_state |= form->aggfinalmodify == AGGMODIFY_READ_WRITE;
	}
	ReleaseSysCache(tuple);
	aggregate->description.aggshared = aggregate->results != NIL;
	aggregate->results = lappend(aggregate->results, result);
}

static Datum
invoke(GeneralAggregate *aggregate, FunctionCallInfo call, bool *null)
{
	Datum result;

	Assert(aggregate->caller->curaggcontext != NULL);
	aggregate->caller->curpertrans = &aggregate->description;

	/* AggStateIsShared() reads pertrans[curperagg->transno], and our transno is always zero. */
	aggregate->caller->pertrans = &aggregate->description;
	call->isnull = false;
	result = FunctionCallInvoke(call);
	*null = call->isnull;
	return result;
}

/*
 * Calls a final, serialization or deserialization function on a state; a NULL "call" returns the
 * state itself.  The extra arguments of FINALFUNC_EXTRA are null.  The dummy argument of a
 * deserialization function is not, because that function is usually strict.
 */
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

/*
 * Copies a state into the group's aggregate context, unless it is an expanded object that already
 * lives there.  This follows ExecAggTransReparent().
 */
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

void
general_aggregate_start(GeneralAggregate *aggregate, Transition *state)
{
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

/* Calls the transition function, whose arguments after the state have been set. */
static void
advance(GeneralAggregate *aggregate, Transition *state)
{
	FunctionCallInfo call = aggregate->transition;
	Datum value;
	bool null;

	if (call->flinfo->fn_strict)
	{
		for (int i = 1; i < call->nargs; i++)
			if (call->args[i].isnull)
				return;
		if (state->is_unset && call->nargs > 1)
		{
			*state = (Transition){.value = keep(aggregate, call->args[1].value)};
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
general_aggregate_advance(GeneralAggregate *aggregate, Transition *state, ExprContext *context)
{
	NullableDatum *arguments = aggregate->transition->args + 1;

	if (aggregate->has_filter && !input_is_true(&aggregate->filter, context))
		return;
	for (int i = 0; i < aggregate->transition->nargs - 1; i++)
		arguments[i].value = input_value(&aggregate->inputs[i], context, &arguments[i].isnull);
	if (aggregate->deserialize != NULL)
	{
		/* Like EEOP_AGG_STRICT_DESERIALIZE, skip even a combine function that is not strict. */
		if (arguments->isnull && aggregate->deserialize->flinfo->fn_strict)
			return;
		arguments->value =
			convert(aggregate, aggregate->deserialize, arguments->value, &arguments->isnull);
	}
	advance(aggregate, state);
}

void
general_aggregate_output(GeneralAggregate *aggregate, const Transition *state, TupleTableSlot *slot)
{
	Datum value = MakeExpandedObjectReadOnly(state->value, state->null, aggregate->state_length);
	ListCell *cell;

	foreach(cell, aggregate->results)
	{
		GeneralResult *result = lfirst(cell);
		bool null = state->null;
		Datum datum;

		/* In a final function AggGetAggref() returns this aggregate, of all that share the state.
		 */
		aggregate->caller->curperagg = &result->description;
		datum = convert(aggregate, result->final, value, &null);
		aggregate->caller->curperagg = NULL;

		/* Several expressions may read the result, so none of them may change it in place. */
		slot->tts_values[result->output] = MakeExpandedObjectReadOnly(datum, null, result->length);
		slot->tts_isnull[result->output] = null;
	}
}
