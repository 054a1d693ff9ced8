/*
 * The states of min and max over text and numerics.  Such a state is the value itself, in a field
 * of the record.  state.c is the only caller.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/varlena.h"

#include "agg/states/state.h"

static int
compare_texts(Datum a, Datum b, Oid collation)
{
	text *left = DatumGetTextPP(a);
	text *right = DatumGetTextPP(b);

	return varstr_cmp(VARDATA_ANY(left), (int) VARSIZE_ANY_EXHDR(left), VARDATA_ANY(right),
					  (int) VARSIZE_ANY_EXHDR(right), collation);
}

static int
compare_numerics(Datum a, Datum b)
{
	Decimal left;
	Decimal right;

	if (decimal_from_numeric(a, &left) && decimal_from_numeric(b, &right) &&
		decimals_align(&left, &right))
		return (left.digits > right.digits) - (left.digits < right.digits);
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, a, b));
}

/* Of two equal values the later wins, as in the stock functions.  That shows for 1.0 and 1.00. */
static bool
later_wins(const State *state, Datum earlier, Datum later)
{
	int order = state->is_text ? compare_texts(later, earlier, state->collation)
							   : compare_numerics(later, earlier);

	return state->kind == STATE_LONG_MIN ? order <= 0 : order >= 0;
}

void
extremes_merge(const State *state, const Merge *merge)
{
	MemoryContext outer = MemoryContextSwitchTo(merge->scratch);

	for (uint32 i = 0; i < merge->count; i++)
	{
		CbtPair pair = merge->pairs[i];
		Datum later = merge_field(merge, pair, state->field);
		Datum earlier;

		if (later == 0)
			continue;
		CHECK_FOR_INTERRUPTS();
		earlier = state_field(merge->layout, merge->into, pair.into, state->field);
		if (earlier == 0 || later_wins(state, earlier, later))
			record_replace_field(merge->layout, merge->tree, pair.into, state->field, later);
		reset_if_used(merge->scratch);
	}
	MemoryContextSwitchTo(outer);
}
