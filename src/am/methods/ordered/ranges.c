/*
 * Chooses the conditions that bound a scan, and turns them into a B3Place for each end of a range;
 * see ranges.h.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/methods/ordered/ranges.h"

enum
{
	LOWER,
	UPPER
};

/* Past this many ranges, further lists of values only filter. */
#define MAX_RANGES PG_INT32_MAX

/* The condition that leaves the column the fewest single values, or NULL. */
static Condition *
find_equality(Conditions *conditions, int column)
{
	Condition *best = NULL;

	for (int i = 0; i < conditions->count; i++)
	{
		Condition *condition = &conditions->items[i];

		if (condition->column == column &&
			(condition->test == TEST_EQUAL || condition->test == TEST_IS_NULL) &&
			(best == NULL || condition->count < best->count))
			best = condition;
	}
	return best;
}

/* Limits of different types are not compared: the one that is not chosen still filters. */
static bool
is_tighter(const Condition *candidate, const Condition *chosen)
{
	int order;

	if (candidate->type->versus_own != NULL || chosen->type->versus_own != NULL)
		return false;
	order = operand_compare(candidate->type, candidate->operands[0], chosen->operands[0]);
	return candidate->test < TEST_EQUAL ? order < 0 : order > 0;
}

static void
choose_limits(Ranges *ranges, Conditions *conditions, int column)
{
	Condition *limits[2] = {NULL, NULL};

	for (int i = 0; i < conditions->count; i++)
	{
		Condition *condition = &conditions->items[i];
		int side;

		if (condition->column != column || condition->test == TEST_IS_NULL)
			continue;
		ranges->excludes_nulls = true;
		condition->is_implied = condition->test == TEST_NOT_NULL;
		if (condition->test > TEST_GREATER || condition->test == TEST_EQUAL)
			continue;
		side = (condition->test < TEST_EQUAL) != ranges->layout->columns[column].descending;
		if (limits[side] == NULL || is_tighter(condition, limits[side]))
			limits[side] = condition;
	}
	for (int side = LOWER; side <= UPPER; side++)
	{
		ranges->limits[side] = limits[side];
		if (limits[side] != NULL)
			limits[side]->is_implied = true;
	}
}

/* Also marks the conditions that the ranges imply. */
static void
choose_ranges(Ranges *ranges, Conditions *conditions)
{
	int column = 0;

	ranges->layout = conditions->layout;
	ranges->count = !conditions->is_impossible;
	ranges->limits[LOWER] = ranges->limits[UPPER] = NULL;
	ranges->excludes_nulls = false;
	for (; column < ranges->layout->key_count; column++)
	{
		Condition *equality = find_equality(conditions, column);

		if (equality == NULL || ranges->count * equality->count > MAX_RANGES)
		{
			choose_limits(ranges, conditions, column);
			break;
		}
		ranges->equal[column] = equality;
		ranges->count *= equality->count;
		equality->is_implied = true;
	}
	ranges->equal_count = column;
	ranges->needs_filter = false;
	for (int i = 0; i < conditions->count; i++)
		ranges->needs_filter |= !conditions->items[i].is_implied;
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
	choose_ranges(ranges, conditions);
	MemoryContextSwitchTo(caller);
	ranges->is_word_lookup = scan->numberOfKeys == 1 && key->sk_flags == 0 && key->sk_attno == 1 &&
							 key->sk_strategy == BTEqualStrategyNumber &&
							 conditions->types->conversion == CONVERT_TO_WORD;
	if (ranges->is_word_lookup)
		ranges->word = word_of(conditions->types->kind, key->sk_argument);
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

static inline B3Place
place_of(const KeyLayout *layout, RangeEnd *end, RowId row)
{
	const Column *first = &layout->columns[0];
	bool isnull = end->values[0].type == NULL;
	Operand operand = end->values[0].operand;
	bool is_word = kind_is_word(first->kind);
	B3Place place = {keys_start(layout, isnull || is_word ? operand : column_prefix(first, operand),
								isnull, row),
					 NULL, layout};

	if (end->count == 1 && (is_word || isnull))
		return place;
	if (layout->form == FORM_UUID)
	{
		end->uuid = uuid_body(operand);
		place.key.body = &end->uuid;
		place.compare = layout->shape.compare;
		return place;
	}
	place.key.body = end;
	place.compare = compare_with_end;
	return place;
}

static inline void
end_add(RangeEnd *end, int column, const Condition *condition, int choice)
{
	bool isnull = condition == NULL || condition->test == TEST_IS_NULL;

	end->values[column].type = isnull ? NULL : condition->type;
	end->values[column].operand = isnull ? 0 : condition->operands[choice];
}

/*
 * Adds the limit on the column after the equal ones.  Without a limit, the end still stops short of
 * the NULLs if they lie on this side and a condition excludes them.
 */
static inline B3Place
finish_end(Ranges *ranges, int side)
{
	const Condition *limit = ranges->limits[side];
	RangeEnd *end = &ranges->ends[side];
	bool inclusive = true;

	end->count = ranges->equal_count;
	if (limit != NULL || (ranges->excludes_nulls &&
						  ranges->layout->columns[end->count].nulls_first == (side == LOWER)))
	{
		inclusive = limit != NULL && (limit->test == TEST_AT_MOST || limit->test == TEST_AT_LEAST);
		end_add(end, end->count++, limit, 0);
	}
	if (end->count == 0)
		return side == LOWER ? B3_START : B3_END;
	return place_of(ranges->layout, end, inclusive == (side == LOWER) ? B3_FIRST_ROW : B3_LAST_ROW);
}

/* "number" has one digit for each equal column, which chooses among that column's values. */
void
ranges_work_out(Ranges *ranges, int64 number, B3Place *lower, B3Place *upper)
{
	for (int column = ranges->equal_count - 1; column >= 0; column--)
	{
		const Condition *equality = ranges->equal[column];
		int choice = 0;

		if (equality->count > 1)
		{
			choice = (int) (number % equality->count);
			number /= equality->count;
			if (ranges->layout->columns[column].descending)
				choice = equality->count - 1 - choice;
		}
		end_add(&ranges->ends[LOWER], column, equality, choice);
		end_add(&ranges->ends[UPPER], column, equality, choice);
	}
	*lower = finish_end(ranges, LOWER);
	*upper = finish_end(ranges, UPPER);
}
