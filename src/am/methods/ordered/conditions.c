/*
 * Turns scan keys into conditions, and tests entries against them; see conditions.h.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "am/methods/ordered/conditions.h"
#include "am/methods/ordered/pattern.h"
#include "am/methods/scan_key.h"
#include "pmem/hash.h"

/* A key may become a lower limit, an upper limit and a call of its operator. */
#define MAX_CONDITIONS_PER_KEY 3

/* Shorter lists are searched as fast, and the table of a longer one would not stay in the cache. */
#define LEAST_HASHED_LIST 16
#define MOST_HASHED_LIST 2048

void
conditions_init(Conditions *conditions, const KeyLayout *layout)
{
	*conditions = (Conditions){.layout = layout, .memory = CurrentMemoryContext};
}

void
conditions_free(Conditions *conditions)
{
	if (conditions->types == NULL)
		return;
	pfree(conditions->types);
	pfree(conditions->items);
}

static inline Condition *
add_condition(Conditions *conditions, ScanKey key, const OperandType *type, Test test,
			  Operand operand)
{
	Condition *condition = &conditions->items[conditions->count++];

	*condition = (Condition){.test = test,
							 .column = key->sk_attno - 1,
							 .type = type,
							 .key = key,
							 .count = 1,
							 .operands = &condition->lone_operand,
							 .lone_operand = operand};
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

/* The slot that has the word, or else a free one.  Free slots hold the list's first word. */
static inline Operand *
find_slot(const Condition *list, uint64 word)
{
	uint64 slot = (word * GOLDEN_WORD) >> (64 - list->table_order);

	while (list->table[slot] != word && list->table[slot] != list->operands[0])
		slot = (slot + 1) & ((1U << list->table_order) - 1);
	return &list->table[slot];
}

/* The table is at most an eighth full, so that few searches go on to a second slot. */
static void
add_table(Condition *list)
{
	list->table_order = (int) pg_ceil_log2_32(list->count) + 3;
	list->table = palloc(sizeof(Operand) << list->table_order);
	for (int i = 0; i < 1 << list->table_order; i++)
		list->table[i] = list->operands[0];
	for (int i = 1; i < list->count; i++)
		*find_slot(list, list->operands[i]) = list->operands[i];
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

	/* A scan seldom tests its entries if it has only one column to search. */
	if (condition->count >= LEAST_HASHED_LIST && condition->count <= MOST_HASHED_LIST &&
		kind_is_word(type->column->kind) && conditions->layout->key_count > 1)
		add_table(condition);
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

/* One condition of the query: a scan key, or the members of a row comparison. */
typedef struct Clause
{
	ScanKey members;
	int count;
	bool is_row;
} Clause;

/* Moves *key past the clause. */
static inline Clause
next_clause(ScanKey *key, const ScanKeyData *end)
{
	Clause clause = {(*key)++, 1, true};

	if (clause.members->sk_flags & SK_ROW_HEADER)
	{
		clause.members = (ScanKey) DatumGetPointer(clause.members->sk_argument);
		while (!(clause.members[clause.count - 1].sk_flags & SK_ROW_END))
			clause.count++;
	}
	else if (clause.members->sk_collation == FIRST_MEMBER_MARK)
		for (; *key < end && (*key)->sk_collation == LATER_MEMBER_MARK; ++*key)
			clause.count++;
	else
		clause.is_row = false;
	return clause;
}

/*
 * Derives a limit from each member, for as long as their columns come in the index's order and
 * their values convert exactly.  Where a member is NULL, only the earlier ones can make the
 * comparison true.
 */
static void
add_row(Conditions *conditions, ScanKey members, const OperandType *types, int count)
{
	bool is_less = members->sk_strategy < BTEqualStrategyNumber;
	Condition *row = add_condition(conditions, members, types, TEST_ROW, 0);
	Condition *guard = NULL;

	conditions->is_impossible |= (members->sk_flags & SK_ISNULL) != 0;
	row->count = count;
	for (int i = 0; i < count && (i == 0 || (types[i - 1].is_exact &&
											 members[i].sk_attno > members[i - 1].sk_attno));
		 i++)
	{
		Condition *limit;
		Operand low;
		Operand high;

		if (guard != NULL && (members[i].sk_flags & SK_ISNULL))
			guard->test = is_less ? TEST_LESS : TEST_GREATER;
		if ((members[i].sk_flags & SK_ISNULL) || types[i].conversion == CONVERT_IMPOSSIBLE)
			return;
		operand_convert(&types[i], members[i].sk_argument, &low, &high);
		limit = add_condition(conditions, &members[i], &types[i],
							  is_less ? TEST_AT_MOST : TEST_AT_LEAST, is_less ? high : low);
		row->is_in_limits = i == count - 1 && types[i].is_exact;
		if (row->is_in_limits)
			limit->test = (Test) members->sk_strategy;
		limit->is_derived = true;
		limit->guard = guard;
		if (guard != NULL)
			guard->leads_on = conditions->has_guards = true;
		guard = limit;
	}
}

/* Done once, because from one rescan to the next only the keys' arguments change. */
static void
learn_types(Conditions *conditions, ScanKey keys, int key_count)
{
	MemoryContext caller = MemoryContextSwitchTo(conditions->memory);
	OperandType *type;
	const ScanKeyData *end = keys + key_count;
	int total = 0;

	for (ScanKey key = keys; key < end;)
		total += next_clause(&key, end).count;
	conditions->items = palloc(sizeof(Condition) * total * MAX_CONDITIONS_PER_KEY);
	type = conditions->types = palloc(total * sizeof(OperandType));
	for (ScanKey key = keys; key < end;)
	{
		Clause clause = next_clause(&key, end);

		for (ScanKey member = clause.members; clause.count-- > 0; member++)
		{
			const Column *column = &conditions->layout->columns[member->sk_attno - 1];

			if (clause.is_row)
				operand_type_init_member(type++, column, member->sk_subtype);
			else
				operand_type_init(type++, column,
								  member->sk_strategy > BTMaxStrategyNumber ? InvalidOid
																			: member->sk_subtype);
		}
	}
	MemoryContextSwitchTo(caller);
}

void
conditions_set(Conditions *conditions, ScanKey keys, int key_count)
{
	const ScanKeyData *end = keys + key_count;
	const OperandType *types;

	if (conditions->types == NULL)
		learn_types(conditions, keys, key_count);
	types = conditions->types;
	conditions->count = 0;
	conditions->is_impossible = conditions->has_guards = false;
	for (ScanKey key = keys; key < end;)
	{
		Clause clause = next_clause(&key, end);

		if (clause.is_row)
			add_row(conditions, clause.members, types, clause.count);
		else
			add_key(conditions, clause.members, types);
		types += clause.count;
	}
}

static inline bool
lists_word(const Condition *list, uint64 word)
{
	const Operand *first = list->operands;

	if (list->table != NULL)
		return *find_slot(list, word) == word;

	/* Which half comes next cannot be predicted, so this does not branch on it. */
	for (int left = list->count, half; (half = left / 2) > 0; left -= half)
		first += half & -(int) (first[half] <= word);
	return *first == word;
}

bool
condition_lists(const Condition *list, TypedOperand value)
{
	for (int low = 0, high = list->count; low < high;)
	{
		int middle = (low + high) / 2;
		int order = 0;

		operands_compare(value, condition_operand(list, middle), &order);
		if (order == 0)
			return true;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return false;
}

static inline bool
equals_any(const Condition *list, Datum value)
{
	const Column *column = list->type->column;
	OperandType own_type = {.column = column};

	if (kind_is_word(column->kind))
		return lists_word(list, word_of(column->kind, value));
	return condition_lists(list, (TypedOperand){&own_type, value});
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

static inline bool
condition_holds(const Condition *condition, Datum value, bool isnull)
{
	if (isnull || condition->test == TEST_IS_NULL || condition->test == TEST_NOT_NULL)
		return condition->test == (isnull ? TEST_IS_NULL : TEST_NOT_NULL);
	if (condition->test == TEST_OPERATOR)
		return satisfies_operator(condition, value);
	if (condition->test == TEST_EQUAL)
		return equals_any(condition, value);
	return test_passes(condition->test,
					   operand_compare_stored(condition->type, value, condition->operands[0]));
}

static bool
row_holds(const Condition *condition, IndexTuple tuple, TupleDesc columns)
{
	int order = 0;

	for (int i = 0; order == 0 && i < condition->count; i++)
	{
		const ScanKeyData *member = &condition->key[i];
		const OperandType *type = &condition->type[i];
		bool isnull;
		Datum value = index_getattr(tuple, member->sk_attno, columns, &isnull);

		if (isnull || (member->sk_flags & SK_ISNULL))
			return false;
		order = DatumGetInt32(FunctionCall2Coll(type->versus_argument, type->column->collation,
												value, member->sk_argument));
	}
	return test_passes((Test) condition->key->sk_strategy, order);
}

bool
conditions_hold(const Conditions *conditions, const B3Key *key, bool all)
{
	TupleDesc columns = conditions->layout->columns_stored;
	TupleRoom room;
	IndexTuple tuple = keys_tuple(conditions->layout, key, &room);

	for (int i = 0; i < conditions->count; i++)
	{
		const Condition *condition = &conditions->items[i];
		bool isnull;
		Datum value;

		if (condition->is_derived || (condition->is_implied && !all))
			continue;
		value = index_getattr(tuple, condition->column + 1, columns, &isnull);
		if (condition->test == TEST_ROW ? !row_holds(condition, tuple, columns)
										: !condition_holds(condition, value, isnull))
			return false;
	}
	return true;
}
