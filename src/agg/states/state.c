/*
 * Lays out the states of the fast paths, and passes each step of a Store to the state's family.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "agg/states/state.h"

int
state_words(StateKind kind)
{
	switch (kind)
	{
		case STATE_LONG_MIN:
		case STATE_LONG_MAX:
			return 0;
		case STATE_AVG:
		case STATE_WIDE_SUM:
			return 2;
		case STATE_WIDE_AVG:
		case STATE_FLOAT_AVG:
		case STATE_FLOAT_MOMENTS:
		case STATE_DECIMAL_SUM:
			return 3;
		case STATE_DECIMAL_MOMENTS:
			return 6;
		default:
			return 1;
	}
}

void
state_init(State *state, StateKind kind, Layout *layout, Oid input_type, Oid collation)
{
	int decimal_sums = kind == STATE_DECIMAL_SUM ? 1 : kind == STATE_DECIMAL_MOMENTS ? 2 : 0;

	Assert(kind != STATE_NONE);
	*state = (State){.kind = kind, .field = layout->field_count, .collation = collation};
	if (kind == STATE_WIDE_SUM || (state_words(kind) == 1 && kind != STATE_COUNT))
		state->seen = layout_add_flag(layout);
	if (kind == STATE_FLOAT_SUM || kind == STATE_FLOAT_AVG)
		state->is_scaled = layout_add_flag(layout);
	state->column = layout->words + 1;
	for (int i = 0; i < state_words(kind); i++)
		layout_add_word(layout);
	if (kind != STATE_COUNT)
		state->input_length = get_typlen(input_type);
	if (state_is_long(kind))
	{
		state->is_text = getBaseType(input_type) != NUMERICOID;
		layout_add_field(layout, input_type, false);
	}
	for (int i = 0; i < decimal_sums; i++)
		layout_add_field(layout, NUMERICOID, false);
	if (decimal_sums > 0)
		state->rests = palloc(decimal_sums * sizeof(Vector));
}

void
state_start(const State *state, const CbtBatch *staged, const Vector **fields, int count)
{
	if (state->kind <= STATE_MAX)
		integers_start(state, staged, count);
	else if (state->kind <= STATE_FLOAT_MAX)
		floats_start(state, staged, count);
	else if (state_takes_decimals(state->kind))
		decimals_start(state, staged, fields, count);
	else
		fields[state->field] = state->input;
}

void
state_merge(const State *state, const Merge *merge)
{
	if (state->kind <= STATE_MAX)
		integers_merge(state, merge);
	else if (state->kind <= STATE_FLOAT_MAX)
		floats_merge(state, merge);
	else if (state_takes_decimals(state->kind))
		decimals_merge(state, merge);
	else
		extremes_merge(state, merge);
}

Datum
state_result(const Stored *stored, Statistic statistic, bool *null)
{
	const State *state = stored->state;
	Datum value;

	*null = state->seen.mask != 0 && !flag_is_set(stored->batch, stored->record, state->seen);
	if (state->kind <= STATE_MAX)
		return integers_result(stored, null);
	if (state->kind <= STATE_FLOAT_MAX)
		return floats_result(stored, statistic, null);
	if (state_takes_decimals(state->kind))
		return decimals_result(stored, statistic, null);
	value = state_field(stored->layout, stored->batch, stored->record, state->field);
	*null = value == 0;
	return value;
}

Datum
state_field(const Layout *layout, const CbtBatch *batch, uint32 record, int field)
{
	if (flag_is_set(batch, record, layout->fields[field].null))
		return 0;
	return stored_datum(&layout->fields[field], record_find_field(layout, batch, record, field));
}

Datum
merge_field(const Merge *merge, CbtPair pair, int field)
{
	const Vector *staged;

	if (merge->staged_fields == NULL)
		return state_field(merge->layout, merge->from, pair.from, field);
	staged = merge->staged_fields[field];
	return staged->nulls[pair.from] ? 0 : staged->values[pair.from];
}
