/*
 * Chooses the conditions that bound a scan; see rules.h.
 */
#include "postgres.h"

#include "am/methods/ordered/rules.h"

void
rules_init(Rules *rules, const KeyLayout *layout)
{
	rules->layout = layout;
	rules->columns = palloc(layout->key_count * sizeof(ColumnRule));
	for (int i = 0; i < layout->key_count; i++)
		operand_type_init(&rules->columns[i].own_type, &layout->columns[i], InvalidOid);
}

static inline bool
is_limit(const Condition *condition)
{
	return condition->test <= TEST_GREATER && condition->test != TEST_EQUAL;
}

static inline Side
side_of(const Rules *rules, const Condition *limit)
{
	return (limit->test < TEST_EQUAL) != rules->layout->columns[limit->column].descending;
}

bool
limit_admits(const Condition *limit, TypedOperand value)
{
	int order;

	return limit == NULL || (operands_compare(value, condition_operand(limit, 0), &order) &&
							 test_passes(limit->test, order));
}

/* Of two limits at one value, which admits less? */
static int
strictness(const Condition *limit)
{
	return limit_is_inclusive(limit) ? limit->leads_on : 2;
}

/* If the two cannot be compared, the one that is not chosen still filters. */
static bool
is_tighter(const Condition *candidate, const Condition *chosen)
{
	int order;

	if (chosen == NULL)
		return true;
	if (!operands_compare(condition_operand(candidate, 0), condition_operand(chosen, 0), &order))
		return false;
	if (order == 0)
		return strictness(candidate) > strictness(chosen);
	return (order < 0) == (candidate->test < TEST_EQUAL);
}

static void
offer_limit(const Rules *rules, Limits *limits, const Condition *limit)
{
	Side side = side_of(rules, limit);

	limits->exclude_nulls = true;
	if (is_tighter(limit, limits->sides[side]))
		limits->sides[side] = limit;
}

/* Takes from a list what another condition on its column rules out.  Returns false if unsure. */
static bool
shorten_list(Condition *list, const Condition *other)
{
	int kept = 0;

	if (list->test == TEST_IS_NULL || other->test == TEST_IS_NULL)
	{
		list->count = list->test == other->test ? list->count : 0;
		return true;
	}
	if (other->test > TEST_GREATER || !operand_types_compare(list->type, other->type))
		return other->test == TEST_NOT_NULL;
	for (int i = 0; i < list->count; i++)
		if (other->test == TEST_EQUAL ? condition_lists(other, condition_operand(list, i))
									  : limit_admits(other, condition_operand(list, i)))
			list->operands[kept++] = list->operands[i];
	if (kept < list->count)
		list->table = NULL;
	list->count = kept;
	return true;
}

static inline bool
is_about(const Condition *condition, int column)
{
	return condition->column == column && condition->guard == NULL;
}

/* The condition that leaves the column the fewest single values, or NULL. */
static Condition *
find_list(Conditions *conditions, int column)
{
	Condition *best = NULL;

	for (int i = 0; i < conditions->count; i++)
	{
		Condition *condition = &conditions->items[i];

		if (is_about(condition, column) &&
			(condition->test == TEST_EQUAL || condition->test == TEST_IS_NULL) &&
			(best == NULL || condition->count < best->count))
			best = condition;
	}
	return best;
}

static void
set_rule(Rules *rules, Conditions *conditions, int column)
{
	ColumnRule *rule = &rules->columns[column];
	Condition *list = find_list(conditions, column);

	rule->list = list;
	rule->choice = 0;
	rule->limits = (Limits){.exclude_nulls = false};
	for (int i = 0; i < conditions->count; i++)
	{
		Condition *condition = &conditions->items[i];

		if (!is_about(condition, column))
			continue;
		if (list != NULL)
			condition->is_implied = condition == list || shorten_list(list, condition);
		else if (is_limit(condition))
			offer_limit(rules, &rule->limits, condition);
		else
			rule->limits.exclude_nulls = true;
	}
	rules->is_impossible |= list != NULL && list->count == 0;
}

/* For a condition on a column that has limits, and is within the rules' depth. */
static bool
limits_imply(const Rules *rules, const Condition *condition)
{
	const Condition *chosen;

	if (!is_limit(condition))
		return condition->test == TEST_NOT_NULL;
	chosen = rules->columns[condition->column].limits.sides[side_of(rules, condition)];
	return chosen == condition ||
		   (operand_types_compare(condition->type, chosen->type) && !is_tighter(condition, chosen));
}

/* Ranges pass over a guarded limit if its column has a list, or a limit that it cannot be compared
 * with. */
static bool
ranges_imply_row(const Rules *rules, const Condition *row)
{
	for (int i = 0; i < rules->conditions->count; i++)
		if (rules->conditions->items[i].type->versus_own != NULL)
			return false;
	for (int i = 1; i < row->count; i++)
		if (rules->columns[row->key[i].sk_attno - 1].list != NULL)
			return false;
	return row->is_in_limits;
}

/* To leave out the NULLs of a column is not worth skipping another for. */
void
rules_set(Rules *rules, Conditions *conditions)
{
	bool all_have_lists = true;
	int single_columns = 0;

	rules->conditions = conditions;
	rules->is_impossible = conditions->is_impossible;
	rules->depth = 0;
	for (int column = 0; column < rules->layout->key_count; column++)
	{
		const ColumnRule *rule = &rules->columns[column];

		set_rule(rules, conditions, column);
		if (rule->list != NULL || rule->limits.sides[LOWER] != NULL ||
			rule->limits.sides[UPPER] != NULL || (all_have_lists && rule->limits.exclude_nulls))
			rules->depth = column + 1;
		all_have_lists &= rule->list != NULL;
		single_columns += single_columns == column && rule->list != NULL && rule->list->count == 1;
	}
	rules->is_single =
		!conditions->has_guards &&
		(rules->depth == single_columns ||
		 (rules->depth == single_columns + 1 && rules->columns[single_columns].list == NULL));
	rules->needs_filter = false;
	for (int i = 0; i < conditions->count; i++)
	{
		Condition *condition = &conditions->items[i];

		if (condition->is_derived)
			continue;
		if (condition->test == TEST_ROW)
			condition->is_implied = ranges_imply_row(rules, condition);
		else if (condition->column < rules->depth && rules->columns[condition->column].list == NULL)
			condition->is_implied = limits_imply(rules, condition);
		rules->needs_filter |= !condition->is_implied;
	}
}

/* Do the first "count" values equal all the earlier members of this limit's row comparison? */
static bool
guards_hold(const Condition *limit, const TypedOperand *chosen, int count)
{
	int order;

	for (const Condition *guard = limit->guard; guard != NULL; guard = guard->guard)
		if (guard->column >= count || chosen[guard->column].type == NULL ||
			!operands_compare(chosen[guard->column], condition_operand(guard, 0), &order) ||
			order != 0)
			return false;
	return true;
}

int
rules_guarded_depth(const Rules *rules, const TypedOperand *chosen, int count)
{
	int depth = rules->depth;

	for (int i = 0; i < rules->conditions->count; i++)
	{
		const Condition *limit = &rules->conditions->items[i];

		if (limit->guard != NULL && limit->column >= depth && guards_hold(limit, chosen, count))
			depth = limit->column + 1;
	}
	return depth;
}

Limits
rules_guarded_limits(const Rules *rules, const TypedOperand *chosen, int column)
{
	Limits limits = rules->columns[column].limits;

	for (int i = 0; i < rules->conditions->count; i++)
	{
		const Condition *limit = &rules->conditions->items[i];

		if (limit->guard != NULL && limit->column == column && guards_hold(limit, chosen, column))
			offer_limit(rules, &limits, limit);
	}
	return limits;
}
