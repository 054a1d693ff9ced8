/*
 * Goes from one range of a scan to the next, and turns a range's ends into B3Places; see ranges.h.
 *
 * "Before" and "first" are meant in the scan's direction throughout.  The values that are chosen so
 * far lie in ends[LOWER], from where finish_range() copies them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/methods/ordered/ranges.h"

#define chosen(ranges) ((ranges)->ends[LOWER].values)

static inline Side
start_side(const Ranges *ranges)
{
	return ranges->backward ? UPPER : LOWER;
}

/* Does the scan meet this column's values in descending order? */
static inline bool
meets_descending(const Ranges *ranges, int column)
{
	return ranges->rules.layout->columns[column].descending != ranges->backward;
}

/* An end at the chosen values, and perhaps a limit on the next column or its NULLs. */
static void
set_end(Ranges *ranges, Side side, const Limits *limits)
{
	RangeEnd *end = &ranges->ends[side];
	int column = ranges->chosen_count;
	const Condition *limit = limits != NULL ? limits->sides[side] : NULL;
	bool inclusive = true;

	end->count = column;
	if (limit != NULL)
	{
		/* The limit's own value then gets ranges of its own, with limits on a later column. */
		inclusive = limit_is_inclusive(limit) && (!limit->leads_on || side == start_side(ranges));
		end->values[end->count++] = condition_operand(limit, 0);
	}
	else if (limits != NULL && limits->exclude_nulls &&
			 ranges->rules.layout->columns[column].nulls_first == (side == LOWER))
	{
		inclusive = false;
		end->values[end->count++] = NULL_OPERAND;
	}
	end->is_after = inclusive == (side == UPPER);
}

static void
finish_range(Ranges *ranges, int chosen_count, const Limits *limits)
{
	ranges->chosen_count = chosen_count;
	for (int column = 0; column < chosen_count; column++)
		ranges->ends[UPPER].values[column] = chosen(ranges)[column];
	set_end(ranges, LOWER, limits);
	set_end(ranges, UPPER, limits);
}

/* Moves the other end to this one. */
static void
empty_range_at(Ranges *ranges, Side side)
{
	const RangeEnd *end = &ranges->ends[side];
	RangeEnd *other = &ranges->ends[!side];

	other->count = end->count;
	other->is_after = end->is_after;
	if (end->count > ranges->chosen_count)
		other->values[ranges->chosen_count] = end->values[ranges->chosen_count];
}

/* The element that comes so many after the first. */
static inline TypedOperand
element_of(const Ranges *ranges, int column, int number)
{
	const Condition *list = ranges->rules.columns[column].list;

	return condition_operand(list,
							 meets_descending(ranges, column) ? list->count - 1 - number : number);
}

static inline void
choose_element(Ranges *ranges, int column, int number)
{
	ranges->rules.columns[column].choice = number;
	chosen(ranges)[column] = element_of(ranges, column, number);
}

/* Goes to the first range that has the values which are chosen before this column. */
static void
enter_column(Ranges *ranges, int column)
{
	const Rules *rules = &ranges->rules;

	for (int depth; column < (depth = rules_depth(rules, chosen(ranges), column)); column++)
	{
		bool is_skipped = depth > column + 1;
		const Condition *start;
		Limits limits;

		if (rules->columns[column].list != NULL)
		{
			choose_element(ranges, column, 0);
			continue;
		}
		limits = rules_limits(rules, chosen(ranges), column);
		start = limits.sides[start_side(ranges)];
		if (start != NULL && limit_is_inclusive(start) && (is_skipped || start->leads_on) &&
			limit_admits(limits.sides[!start_side(ranges)], condition_operand(start, 0)))
		{
			chosen(ranges)[column] = condition_operand(start, 0);
			continue;
		}
		finish_range(ranges, column, &limits);
		if (is_skipped)
			empty_range_at(ranges, start_side(ranges));
		return;
	}
	finish_range(ranges, column, NULL);
}

/* An integer's successor may not be in the index, but trying it costs no more than asking. */
static bool
has_successor(const Ranges *ranges, int column)
{
	TypedOperand value = chosen(ranges)[column];

	return kind_is_integral(ranges->rules.layout->columns[column].kind) && value.type != NULL &&
		   value.operand != (meets_descending(ranges, column) ? 0 : UINT64_MAX) &&
		   rules_depth(&ranges->rules, chosen(ranges), column) > column + 1;
}

/* Goes to the first range beyond all that have the values which are chosen up to this column. */
static bool
leave_column(Ranges *ranges, int column)
{
	const Rules *rules = &ranges->rules;

	for (; column >= 0; column--)
	{
		const ColumnRule *rule = &rules->columns[column];

		if (rule->list != NULL)
		{
			if (rule->choice + 1 == rule->list->count)
				continue;
			choose_element(ranges, column, rule->choice + 1);
		}
		else if (has_successor(ranges, column))
		{
			Limits limits = rules_limits(rules, chosen(ranges), column);

			chosen(ranges)[column].operand += meets_descending(ranges, column) ? -1 : 1;
			if (!limit_admits(limits.sides[!start_side(ranges)], chosen(ranges)[column]))
				continue;
		}
		else
		{
			finish_range(ranges, column + 1, NULL);
			empty_range_at(ranges, !start_side(ranges));
			return true;
		}
		enter_column(ranges, column + 1);
		return true;
	}
	return false;
}

/* Below, at or above zero as the scan meets a stored value before, with or after another. */
static inline int
compare_in_scan(const Ranges *ranges, int column, TypedOperand stored, TypedOperand other)
{
	const Column *described = &ranges->rules.layout->columns[column];
	int order = 0;

	if (stored.type == NULL || other.type == NULL)
		order = column_compare_nulls(described, stored.type == NULL, other.type == NULL);
	else
	{
		operands_compare(stored, other, &order);
		order = column_direct(described, order);
	}
	return ranges->backward ? (order < 0) - (order > 0) : order;
}

/*
 * Chooses the first element of a list that is not before a value, and says where the value lies. A
 * scan most often wants the last choice or the next, so we try those first.
 */
static Sought
seek_in_list(Ranges *ranges, int column, TypedOperand value)
{
	const ColumnRule *rule = &ranges->rules.columns[column];
	int count = rule->list->count;
	int guesses = 0;
	int low = 0;

	for (int high = count; low < high; guesses++)
	{
		int guess = rule->choice + guesses;
		int middle = guesses < 2 && guess >= low && guess < high ? guess : (low + high) / 2;
		int order = compare_in_scan(ranges, column, value, element_of(ranges, column, middle));

		if (order == 0)
		{
			choose_element(ranges, column, middle);
			return SOUGHT_INSIDE;
		}
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	if (low == count)
		return SOUGHT_NOTHING;
	choose_element(ranges, column, low);
	return SOUGHT_AHEAD;
}

/* Also says whether the value is that of a limit which leads on to a later column. */
static Sought
seek_in_limits(const Ranges *ranges, int column, const Limits *limits, TypedOperand value,
			   bool *leads_on)
{
	*leads_on = false;
	if (value.type == NULL && !limits->exclude_nulls)
		return SOUGHT_INSIDE;
	if (value.type == NULL)
		return ranges->rules.layout->columns[column].nulls_first != ranges->backward
				   ? SOUGHT_AHEAD
				   : SOUGHT_NOTHING;
	for (int is_end = 1; is_end >= 0; is_end--)
	{
		const Condition *limit = limits->sides[start_side(ranges) ^ is_end];
		int order;

		if (limit == NULL)
			continue;
		order = compare_in_scan(ranges, column, value, condition_operand(limit, 0));
		if (order == 0 ? !limit_is_inclusive(limit) : (order > 0) == is_end)
			return is_end ? SOUGHT_NOTHING : SOUGHT_AHEAD;
		*leads_on |= order == 0 && limit->leads_on;
	}
	return SOUGHT_INSIDE;
}

static inline TypedOperand
stored_value(const Rules *rules, IndexTuple tuple, int column)
{
	ColumnKind kind = rules->layout->columns[column].kind;
	bool isnull;
	Datum value = index_getattr(tuple, column + 1, rules->layout->columns_stored, &isnull);

	if (isnull)
		return NULL_OPERAND;
	return (TypedOperand){&rules->columns[column].own_type,
						  kind_is_word(kind) ? word_of(kind, value) : value};
}

Sought
ranges_seek(Ranges *ranges, const B3Key *key, bool backward)
{
	const Rules *rules = &ranges->rules;
	IndexTuple tuple;
	int column = 0;

	keys_check_for_tests(rules->layout, key);
	tuple = keys_tuple(rules->layout, key, &ranges->tuple);
	ranges->backward = backward;
	for (int depth; column < (depth = rules_depth(rules, chosen(ranges), column)); column++)
	{
		TypedOperand value = stored_value(rules, tuple, column);
		bool has_list = rules->columns[column].list != NULL;
		Limits limits = rules_limits(rules, chosen(ranges), column);
		bool leads_on = false;
		Sought sought = has_list ? seek_in_list(ranges, column, value)
								 : seek_in_limits(ranges, column, &limits, value, &leads_on);

		if (sought == SOUGHT_NOTHING)
			return leave_column(ranges, column - 1) ? SOUGHT_AHEAD : SOUGHT_NOTHING;
		if (sought == SOUGHT_AHEAD)
		{
			enter_column(ranges, column + has_list);
			return SOUGHT_AHEAD;
		}
		if (!has_list && !leads_on && depth == column + 1)
		{
			finish_range(ranges, column, &limits);
			return SOUGHT_INSIDE;
		}
		chosen(ranges)[column] = value;
	}
	finish_range(ranges, column, NULL);
	return SOUGHT_INSIDE;
}

void
ranges_begin(Ranges *ranges, bool backward)
{
	ranges->backward = backward;
	enter_column(ranges, 0);
}

bool
ranges_next(Ranges *ranges)
{
	return leave_column(ranges, ranges->chosen_count - 1);
}

void
ranges_set(Ranges *ranges, Conditions *conditions, IndexScanDesc scan, MemoryContext memory)
{
	const ScanKeyData *key = scan->keyData;
	MemoryContext caller;

	if (!memory->isReset)
		MemoryContextReset(memory);
	caller = MemoryContextSwitchTo(memory);
	conditions_set(conditions, scan->keyData, scan->numberOfKeys);
	rules_set(&ranges->rules, conditions);
	if (ranges->rules.is_single && !ranges->rules.is_impossible)
		ranges_begin(ranges, false);
	MemoryContextSwitchTo(caller);
	ranges->is_word_lookup = scan->numberOfKeys == 1 && key->sk_flags == 0 && key->sk_attno == 1 &&
							 key->sk_strategy == BTEqualStrategyNumber &&
							 conditions->types->conversion == CONVERT_TO_WORD;
	if (ranges->is_word_lookup)
		ranges->word = word_of(conditions->types->kind, key->sk_argument);
}

void
range_end_of_key(const Rules *rules, const B3Key *key, TupleRoom *room, RangeEnd *end)
{
	IndexTuple tuple;

	keys_check_for_tests(rules->layout, key);
	tuple = keys_tuple(rules->layout, key, room);
	end->count = rules->layout->key_count;
	for (int column = 0; column < end->count; column++)
		end->values[column] = stored_value(rules, tuple, column);
}

/* B3Place.compare, for an end whose values cannot be made into a stored key. */
static int
compare_with_end(const void *context, const void *stored, const void *key)
{
	const KeyLayout *layout = context;
	const RangeEnd *end = key;

	keys_check_body(layout, stored);
	for (int i = kind_is_word(layout->columns[0].kind); i < end->count; i++)
	{
		const Column *column = &layout->columns[i];
		const OperandType *type = end->values[i].type;
		bool isnull;
		Datum value = keys_column(layout, stored, i, &isnull);
		int order = isnull || type == NULL
						? column_compare_nulls(column, isnull, type == NULL)
						: column_direct(
							  column, operand_compare_stored(type, value, end->values[i].operand));

		if (order != 0)
			return order;
	}
	return 0;
}

B3Place
range_end_place(const KeyLayout *layout, RangeEnd *end)
{
	const Column *first = &layout->columns[0];
	bool is_word = kind_is_word(first->kind);
	TypedOperand value;
	B3Place place;

	if (end->count == 0)
		return end->is_after ? B3_END : B3_START;
	value = end->values[0];
	place =
		(B3Place){keys_start(layout,
							 value.type == NULL || is_word ? value.operand
														   : column_prefix(first, value.operand),
							 value.type == NULL, end->is_after ? B3_LAST_ROW : B3_FIRST_ROW),
				  NULL, layout};
	if (end->count == 1 && (is_word || value.type == NULL))
		return place;
	if (layout->form == FORM_UUID)
	{
		end->uuid = uuid_body(value.operand);
		place.key.body = &end->uuid;
		place.compare = layout->shape.compare;
		return place;
	}
	place.key.body = end;
	place.compare = compare_with_end;
	return place;
}
