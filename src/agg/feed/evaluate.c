/*
 * Runs steps over vectors, for feed.c and pages.c.
 *
 * A function may leave anything in the current memory context, such as a detoasted argument.  So
 * that context is reset after each row, and a result that must last is copied to feed->values.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"

#include "agg/feed/step.h"
#include "agg/records/record.h"

/* Integers and powers of ten up to these are exact as doubles, so their quotient is rounded once.
 */
#define EXACT_DOUBLE_DIGITS ((int64) 1 << 53)
#define EXACT_DOUBLE_SCALE 15

size_t
step_keep_value(Feed *feed, Step *step, int row, Datum value, bool null)
{
	Field field = {.length = step->length};
	size_t size;

	step->vector.nulls[row] = null;
	step->vector.values[row] = value;
	if (null || step->by_value)
		return 0;
	size = prepare_value(&field, &value);
	step->vector.values[row] = PointerGetDatum(
		memcpy(MemoryContextAlloc(feed->values, size), DatumGetPointer(value), size));
	return size;
}

static void
evaluate_expression(Feed *feed, Step *step, int count)
{
	TupleTableSlot *slot = feed->row;

	for (int i = 0; i < count; i++)
	{
		bool null = true;
		Datum value = 0;
		ListCell *cell;

		if (step->filter == NULL || step_is_true(step->filter, i))
		{
			CHECK_FOR_INTERRUPTS();
			foreach(cell, step->columns)
			{
				const Step *column = lfirst(cell);

				slot->tts_values[column->column] = column->vector.values[i];
				slot->tts_isnull[column->column] = column->vector.nulls[i];
			}
			value = ExecEvalExpr(step->state, feed->context, &null);
		}
		step_keep_value(feed, step, i, value, null);
		reset_if_used(CurrentMemoryContext);
	}
}

static void
evaluate_mask(Step *step, int count)
{
	const Vector *argument = &step->arguments[0]->vector;
	const Vector *filter = &step->filter->vector;

	memcpy(step->vector.values, argument->values, count * sizeof(Datum));
	for (int i = 0; i < count; i++)
		step->vector.nulls[i] =
			argument->nulls[i] | filter->nulls[i] | !DatumGetBool(filter->values[i]);
}

static pg_attribute_always_inline void
evaluate_call(Step *step, int count, int argument_count)
{
	FunctionCallInfo call = step->call;
	MemoryContext memory = CurrentMemoryContext;

	for (int i = 0; i < count; i++)
	{
		bool null = false;

		for (int argument = 0; argument < argument_count; argument++)
		{
			call->args[argument].value = step->arguments[argument]->vector.values[i];
			null |= step->arguments[argument]->vector.nulls[i];
		}
		call->isnull = null;
		if (!null)
			step->vector.values[i] = FunctionCallInvoke(call);
		step->vector.nulls[i] = call->isnull;
		if (unlikely(!memory->isReset))
		{
			CHECK_FOR_INTERRUPTS();
			MemoryContextReset(memory);
		}
	}
}

static pg_noinline void
compute_as_numeric(Feed *feed, Step *step, int row)
{
	PGFunction function = step->kind == STEP_ADD        ? numeric_add
						  : step->kind == STEP_SUBTRACT ? numeric_sub
														: numeric_mul;
	Datum result = DirectFunctionCall2(function, vector_numeric(&step->arguments[0]->vector, row),
									   vector_numeric(&step->arguments[1]->vector, row));

	CHECK_FOR_INTERRUPTS();
	step_keep_value(feed, step, row, result, false);
	step->vector.decimals->scales[row] = SCALE_TOO_WIDE;
	MemoryContextReset(CurrentMemoryContext);
}

static pg_attribute_always_inline void
evaluate_arithmetic(Feed *feed, Step *step, int count, StepKind kind)
{
	const Vector *left = &step->arguments[0]->vector;
	const Vector *right = &step->arguments[1]->vector;
	Decimals *results = step->vector.decimals;

	for (int i = 0; i < count; i++)
	{
		Decimal a = vector_decimal(left, i);
		Decimal b = vector_decimal(right, i);
		Decimal result = {0};
		bool null = left->nulls[i] | right->nulls[i];
		bool fits = null || (a.scale != SCALE_TOO_WIDE && b.scale != SCALE_TOO_WIDE &&
							 (kind == STEP_ADD        ? decimal_add(a, b, &result)
							  : kind == STEP_SUBTRACT ? decimal_subtract(a, b, &result)
													  : decimal_multiply(a, b, &result)));

		step->vector.nulls[i] = null;
		results->digits[i] = result.digits;
		results->scales[i] = (int8) result.scale;
		if (unlikely(!fits))
			compute_as_numeric(feed, step, i);
	}
}

/* numeric_float8() prints the number and parses it, which also rounds it once. */
static void
evaluate_to_double(Step *step, int count)
{
	static const double powers[EXACT_DOUBLE_SCALE + 1] = {
		1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
	const Vector *argument = &step->arguments[0]->vector;

	for (int i = 0; i < count; i++)
	{
		Decimal decimal = vector_decimal(argument, i);

		step->vector.nulls[i] = argument->nulls[i];
		if (argument->nulls[i])
			continue;
		if (decimal.scale != SCALE_TOO_WIDE && decimal.scale <= EXACT_DOUBLE_SCALE &&
			decimal.digits < EXACT_DOUBLE_DIGITS && decimal.digits > -EXACT_DOUBLE_DIGITS)
			step->vector.values[i] =
				Float8GetDatum((double) (int64) decimal.digits / powers[decimal.scale]);
		else
		{
			step->vector.values[i] =
				DirectFunctionCall1(numeric_float8, vector_numeric(argument, i));
			MemoryContextReset(CurrentMemoryContext);
		}
	}
}

static void
evaluate_step(Feed *feed, Step *step, int count)
{
	switch (step->kind)
	{
		case STEP_COLUMN:
		case STEP_CONSTANT:
			break;
		case STEP_EXPRESSION:
			/* A Feed that asks its child for rows has evaluated this as they came. */
			if (feed->pages != NULL)
				evaluate_expression(feed, step, count);
			break;
		case STEP_MASK:
			evaluate_mask(step, count);
			break;
		case STEP_CALL:
			if (step->calendar != NULL)
				calendar_evaluate(step, count);
			else if (step->call->nargs == 2)
				evaluate_call(step, count, 2);
			else
				evaluate_call(step, count, step->call->nargs);
			break;
		case STEP_DECODE:
			memcpy(&step->vector, &step->arguments[0]->vector, offsetof(Vector, decimals));
			vector_decode(&step->vector, step->length, count);
			break;
		case STEP_ADD:
			evaluate_arithmetic(feed, step, count, STEP_ADD);
			break;
		case STEP_SUBTRACT:
			evaluate_arithmetic(feed, step, count, STEP_SUBTRACT);
			break;
		case STEP_MULTIPLY:
			evaluate_arithmetic(feed, step, count, STEP_MULTIPLY);
			break;
		case STEP_TO_DOUBLE:
			evaluate_to_double(step, count);
			break;
	}
}

void
evaluate_steps(Feed *feed, List *steps, int count)
{
	MemoryContext outer = MemoryContextSwitchTo(feed->context->ecxt_per_tuple_memory);
	ListCell *cell;

	foreach(cell, steps)
		evaluate_step(feed, lfirst(cell), count);
	MemoryContextSwitchTo(outer);
}
