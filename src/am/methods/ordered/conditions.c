/*
 * Turns scan keys into conditions, and tests entries against them; see conditions.h.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "utils/memutils.h"

#include "am/methods/ordered/conditions.h"
#include "am/methods/ordered/pattern.h"
#include "am/methods/scan_key.h"

/* A key may become a lower limit, an upper limit and a call of its operator. */
#define MAX_CONDITIONS_PER_KEY 3

void
conditions_init(Conditions *conditions, const KeyLayout *layout, int key_count)
{
	*conditions = (Conditions){
		.layout = layout,
		.types = palloc(key_count * sizeof(OperandType)),
		.items = palloc(sizeof(Condition) * key_count * MAX_CONDITIONS_PER_KEY),
	};
}

void
conditions_free(Conditions *conditions)
{
	pfree(conditions->types);
	pfree(conditions->items);
}

static inline Condition *
add_condition(Conditions *conditions, ScanKey key, const OperandType *type, Test test,
			  Operand operand)
{
	Condition *condition = &conditions->items[conditions->count++];

	*condition = (Condition){test, key->sk_attno - 1,        type,    key,
							 1,    &condition->lone_operand, operand, false};
	return condition;
}

static void
add_pattern_range(Conditions *conditions, ScanKey key, const OperandType *type)
{
	text *prefix = pattern_prefix(key->sk_strategy, key->sk_argument, key->sk_collation);
	text *end;

	if (type->column->kind == KIND_PADDED_BYTES)
		pattern_unpad(prefix);
	end = pattern_prefix_end(prefix);
	add_condition(conditions, key, type, TEST_AT_LEAST, PointerGetDatum(prefix));
	if (end != NULL)
		add_condition(conditions, key, type, TEST_LESS, PointerGetDatum(end));
}

/* For arguments that have no exact operand: limits that enclose all their matches. */
static void
add_enclosing_range(Conditions *conditions, ScanKey key, const OperandType *type,
					const Datum *arguments, int count)
{
	Operand lowest = UINT64_MAX;
	Operand highest = 0;

	for (int i = 0; i < count; i++)
	{
		Operand low;
		Operand high;

		operand_convert(type, arguments[i], &low, &high);
		lowest = Min(lowest, low);
		highest = Max(highest, high);
	}
	if (key->sk_strategy >= BTEqualStrategyNumber)
		add_condition(conditions, key, type, TEST_AT_LEAST, lowest);
	if (key->sk_strategy <= BTEqualStrategyNumber)
		add_condition(conditions, key, type, TEST_AT_MOST, highest);
}

/*
 * For a key that only its own operator can decide.  Where possible, limits narrow the scan first.
 */
static void
add_operator(Conditions *conditions, ScanKey key, const OperandType *type, Datum *arguments,
			 int count)
{
	Condition *condition;

	if (key->sk_strategy <= BTMaxStrategyNumber)
	{
		if (type->conversion == CONVERT_DATETIME)
			add_enclosing_range(conditions, key, type, arguments, count);
	}
	else if (!(key->sk_flags & SK_SEARCHARRAY) && kind_is_bytes(type->column->kind))
		add_pattern_range(conditions, key, type);
	condition = add_condition(conditions, key, type, TEST_OPERATOR, 0);
	condition->operands = (Operand *) arguments;
	condition->count = count;
}

static int
sort_order(const void *a, const void *b, void *type)
{
	return operand_compare(type, *(const Operand *) a, *(const Operand *) b);
}

static void
add_comparison_with_any(Conditions *conditions, ScanKey key, const OperandType *type,
						const Datum *arguments, int count)
{
	Operand *operands = palloc(count * sizeof(Operand));
	Condition *condition = add_condition(conditions, key, type, (Test) key->sk_strategy, 0);

	for (int i = 0; i < count; i++)
		operand_convert(type, arguments[i], &operands[i], &operands[i]);
	qsort_arg(operands, count, sizeof(Operand), sort_order, (void *) type);
	condition->operands = operands;

	/* "< ANY" needs only the greatest operand, and "> ANY" only the least, which is first. */
	if (condition->test == TEST_EQUAL)
		condition->count =
			(int) qunique_arg(operands, count, sizeof(Operand), sort_order, (void *) type);
	else if (condition->test < TEST_EQUAL)
		condition->operands += count - 1;
}

static void
add_key(Conditions *conditions, ScanKey key, const OperandType *type)
{
	Datum *arguments;
	int count;
	Operand operand;

	if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
	{
		add_condition(conditions, key, type,
					  key->sk_flags & SK_SEARCHNULL ? TEST_IS_NULL : TEST_NOT_NULL, 0);
		return;
	}
	count = scan_key_arguments(key, &arguments);
	if (count == 0)
		conditions->is_impossible = true;
	else if (key->sk_strategy > BTMaxStrategyNumber || !type->is_exact)
		add_operator(conditions, key, type, arguments, count);
	else if (count > 1)
		add_comparison_with_any(conditions, key, type, arguments, count);
	else
	{
		operand_convert(type, arguments[0], &operand, &operand);
		add_condition(conditions, key, type, (Test) key->sk_strategy, operand);
	}
}

/* Done once, because from one rescan to the next only the keys' arguments change. */
static void
learn_types(Conditions *conditions, const ScanKeyData *keys, int key_count)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(conditions->types));

	for (int i = 0; i < key_count; i++)
		operand_type_init(&conditions->types[i], &conditions->layout->columns[keys[i].sk_attno - 1],
						  keys[i].sk_strategy > BTMaxStrategyNumber ? InvalidOid
																	: keys[i].sk_subtype);
	conditions->has_types = true;
	MemoryContextSwitchTo(caller);
}

void
conditions_set(Conditions *conditions, ScanKey keys, int key_count)
{
	if (!conditions->has_types)
		learn_types(conditions, keys, key_count);
	conditions->count = 0;
	conditions->is_impossible = false;
	for (int i = 0; i < key_count; i++)
		add_key(conditions, &keys[i], &conditions->types[i]);
}

static bool
equals_any(const Condition *condition, Datum value)
{
	for (int low = 0, high = condition->count; low < high;)
	{
		int middle = (low + high) / 2;
		int order = operand_compare_stored(condition->type, value, condition->operands[middle]);

		if (order == 0)
			return true;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return false;
}

static bool
satisfies_operator(const Condition *condition, Datum value)
{
	ScanKey key = condition->key;

	for (int i = 0; i < condition->count; i++)
		if (DatumGetBool(
				FunctionCall2Coll(&key->sk_func, key->sk_collation, value, condition->operands[i])))
			return true;
	return false;
}

static bool
condition_holds(const Condition *condition, Datum value, bool isnull)
{
	int order;

	if (isnull || condition->test == TEST_IS_NULL || condition->test == TEST_NOT_NULL)
		return condition->test == (isnull ? TEST_IS_NULL : TEST_NOT_NULL);
	if (condition->test == TEST_OPERATOR)
		return satisfies_operator(condition, value);
	if (condition->test == TEST_EQUAL)
		return equals_any(condition, value);
	order = operand_compare_stored(condition->type, value, condition->operands[0]);
	if (order == 0)
		return condition->test == TEST_AT_MOST || condition->test == TEST_AT_LEAST;
	return (order < 0) == (condition->test < TEST_EQUAL);
}

bool
conditions_hold(const Conditions *conditions, const B3Key *key)
{
	TupleRoom room;
	IndexTuple tuple = keys_tuple(conditions->layout, key, &room);

	for (int i = 0; i < conditions->count; i++)
	{
		const Condition *condition = &conditions->items[i];
		bool isnull;
		Datum value;

		if (condition->is_implied)
			continue;
		value = index_getattr(tuple, condition->column + 1, conditions->layout->columns_stored,
							  &isnull);
		if (!condition_holds(condition, value, isnull))
			return false;
	}
	return true;
}
