/*
 * How the Grouper gets a value from one of the child's rows.
 */
#ifndef PMACCEL_AGG_INPUT_H
#define PMACCEL_AGG_INPUT_H

#include "executor/executor.h"

/* A column of the child's rows, or failing that an expression over them. */
typedef struct Input
{
	int column;
	ExprState *expression;
} Input;

/* A plain column needs the slot to have been deformed that far. */
static inline Datum
input_value(const Input *input, ExprContext *context, bool *null)
{
	if (input->expression != NULL)
		return ExecEvalExpr(input->expression, context, null);
	*null = context->ecxt_scantuple->tts_isnull[input->column];
	return context->ecxt_scantuple->tts_values[input->column];
}

static inline bool
input_is_true(const Input *input, ExprContext *context)
{
	bool null;

	return DatumGetBool(input_value(input, context, &null)) && !null;
}

#endif
