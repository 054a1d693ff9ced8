/*
 * Turns the scan keys of a batched lookup into a word; see aim.h.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "am/methods/ordered/aim.h"

static inline bool
has_prefixes(const Column *column)
{
	return column->kind < KIND_COLLATED_TEXT;
}

Aim
ordered_aim(const Conditions *conditions, const ScanKeyData *keys, int key_count, uint64 *word,
			bool *flag)
{
	const KeyLayout *layout = conditions->layout;
	const OperandType *type = conditions->types;
	uint64 prefix;
	B3Key start;

	if (keys->sk_flags != 0 || keys->sk_attno != 1 || keys->sk_strategy != BTEqualStrategyNumber)
		return AIM_NONE;
	if (type->conversion == CONVERT_TO_WORD)
		prefix = word_of(type->kind, keys->sk_argument);
	else if (type->conversion == CONVERT_NOTHING && has_prefixes(layout->columns))
		prefix = column_prefix(layout->columns, keys->sk_argument);
	else
		return AIM_NONE;
	start = keys_start(layout, prefix, false, 0);
	*word = start.prefix;
	*flag = b3_flag(&start);
	return layout->form == FORM_WORD && key_count == 1 ? AIM_EXACT : AIM_NEAR;
}

Aim
ordered_expected_aim(const void *shape, const IndexPath *path)
{
	const KeyLayout *layout = shape;
	const IndexClause *first = linitial(path->indexclauses);
	const OpExpr *condition = (OpExpr *) linitial_node(RestrictInfo, first->indexquals)->clause;

	if (first->indexcol != 0 || !IsA(condition, OpExpr) || !has_prefixes(layout->columns) ||
		get_op_opfamily_strategy(condition->opno, layout->columns->family) != BTEqualStrategyNumber)
		return AIM_NONE;
	return layout->form == FORM_WORD && list_length(path->indexclauses) == 1 ? AIM_EXACT : AIM_NEAR;
}
