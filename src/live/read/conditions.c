/*
 * Recognizes conditions on a live view's keys, and turns them into hashes or into conditions on the
 * table.  The scan still applies each of them to every group that it finds.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "lib/qunique.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "live/read/conditions.h"

/* A NullTest, an OpExpr or a ScalarArrayOpExpr, taken apart. */
typedef struct Condition
{
	Expr *clause;
	int key;
	Oid operator; /* InvalidOid for a NullTest */
	Oid collation;
	Expr *value;
	ExprState *value_state;
	Const *constant; /* the value in this scan */
} Condition;

struct Conditions
{
	const Shape *shape;
	ExprContext *context;
	List *all;
};

typedef struct Hashes
{
	uint64 *items;
	size_t count;
} Hashes;

static Var *
column_under(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) ? (Var *) node : NULL;
}

/* Returns the left side if that is a column, and NULL if the clause has another form. */
static Var *
take_apart(Expr *clause, Condition *condition)
{
	List *sides = NIL;
	Var *column;

	*condition = (Condition){.clause = clause};
	if (IsA(clause, NullTest))
		sides = list_make2(((NullTest *) clause)->arg, NULL);
	else if (IsA(clause, OpExpr))
	{
		sides = ((OpExpr *) clause)->args;
		condition->operator=((OpExpr *) clause)->opno;
		condition->collation = ((OpExpr *) clause)->inputcollid;
	}
	else if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		sides = ((ScalarArrayOpExpr *) clause)->args;
		condition->operator=((ScalarArrayOpExpr *) clause)->opno;
		condition->collation = ((ScalarArrayOpExpr *) clause)->inputcollid;
	}
	if (list_length(sides) != 2 || (column = column_under(linitial(sides))) == NULL)
		return NULL;
	condition->key = column->varattno - 1;
	condition->value = lsecond(sides);
	return column;
}

/* The planner has turned "flag = true" into "flag", and "flag = false" into "NOT flag". */
static Expr *
as_comparison(Expr *clause)
{
	Expr *column = is_notclause(clause) ? get_notclausearg(clause) : clause;

	if (!IsA(column, Var))
		return clause;
	return make_opclause(BooleanEqualOperator, BOOLOID, false, column,
						 (Expr *) makeBoolConst(column == clause, false), InvalidOid, InvalidOid);
}

static Expr *
with_groups_on_left(Expr *clause, const RelOptInfo *groups)
{
	const Var *right;
	OpExpr *turned;

	if (!IsA(clause, OpExpr) || list_length(((OpExpr *) clause)->args) != 2)
		return clause;
	right = column_under(get_rightop(clause));
	if (right == NULL || right->varno != (int) groups->relid ||
		!OidIsValid(get_commutator(((OpExpr *) clause)->opno)))
		return clause;
	turned = (OpExpr *) copyObject(clause);
	CommuteOpExpr(turned);
	return (Expr *) turned;
}

/*
 * Such an operator gives one answer for all rows of a group.  And only a superuser can put it in
 * the family, so it is safe to run as the view's owner.
 */
static bool
compares_like_key(const Condition *condition, const GroupKey *key)
{
	return condition->collation == key->collation &&
		   (condition->operator== key->clause->eqop ||
			op_in_opfamily(condition->operator, key->btree_family));
}

Expr *
condition_from_clause(const Shape *shape, RelOptInfo *groups, Expr *clause, PlannerInfo *root)
{
	Condition condition;
	const Var *column = take_apart(with_groups_on_left(as_comparison(clause), groups), &condition);
	Node *value = (Node *) condition.value;

	if (column == NULL || column->varno != (int) groups->relid || condition.key < 0 ||
		condition.key >= shape->key_count)
		return NULL;
	if (value != NULL && (!compares_like_key(&condition, &shape->keys[condition.key]) ||
						  bms_is_member((int) groups->relid, pull_varnos(root, value)) ||
						  contain_volatile_functions(value) || contain_subplans(value)))
		return NULL;
	return copyObject(condition.clause);
}

/* Does it name the values of its key, in a type that hashes as the key does? */
static bool
names_values(const Condition *condition, const GroupKey *key)
{
	if (condition->value == NULL)
		return ((NullTest *) condition->clause)->nulltesttype == IS_NULL;
	return condition->operator== key->clause->eqop ||(
		key->btree_family == INTEGER_BTREE_FAM_OID &&
		get_op_opfamily_strategy(condition->operator, key->btree_family) == BTEqualStrategyNumber);
}

double
conditions_count_lookups(const Shape *shape, const List *conditions, PlannerInfo *root)
{
	double product = 1;

	for (int key = 0; key < shape->key_count; key++)
	{
		double fewest = -1;
		ListCell *cell;

		foreach(cell, conditions)
		{
			Condition condition;
			double values = 1;

			take_apart(lfirst(cell), &condition);
			if (condition.key != key || !names_values(&condition, &shape->keys[key]))
				continue;
			if (IsA(condition.clause, ScalarArrayOpExpr))
				values = estimate_array_length(root, (Node *) condition.value);
			fewest = fewest < 0 ? values : Min(fewest, values);
		}
		if (fewest < 0)
			return -1;
		product *= fewest;
	}
	return product;
}

Conditions *
conditions_prepare(const Shape *shape, List *clauses, PlanState *scan)
{
	Conditions *conditions = palloc(sizeof(Conditions));
	ListCell *cell;

	*conditions = (Conditions){.shape = shape, .context = scan->ps_ExprContext};
	foreach(cell, clauses)
	{
		Condition *condition = palloc(sizeof(Condition));

		take_apart(lfirst(cell), condition);
		condition->value_state = ExecInitExpr(condition->value, scan);
		conditions->all = lappend(conditions->all, condition);
	}
	return conditions;
}

void
conditions_evaluate(Conditions *conditions)
{
	ListCell *cell;

	foreach(cell, conditions->all)
	{
		Condition *condition = lfirst(cell);
		Node *value = (Node *) condition->value;
		Const *constant;

		if (value == NULL)
			continue;
		constant = makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
		constant->constvalue =
			ExecEvalExpr(condition->value_state, conditions->context, &constant->constisnull);
		if (!constant->constisnull && constant->constlen == -1)
			constant->constvalue = PointerGetDatum(PG_DETOAST_DATUM_COPY(constant->constvalue));
		else if (!constant->constisnull)
			constant->constvalue =
				datumCopy(constant->constvalue, constant->constbyval, constant->constlen);
		condition->constant = constant;
	}
}

/* An integer may be narrower or wider than the key. */
static uint64
hash_of_value(GroupKey *key, Datum value, int length)
{
	return key->hashing == HASHING_WORD ? (uint64) datum_word(value, length)
										: group_key_hash(key, value);
}

static Hashes
hashes_of_array(GroupKey *key, ArrayType *array)
{
	Hashes hashes = {0};
	Datum *values;
	bool *nulls;
	int count;
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &values, &nulls,
					  &count);
	hashes.items = palloc(sizeof(uint64) * count);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			hashes.items[hashes.count++] = hash_of_value(key, values[i], length);
	return hashes;
}

static Hashes
hashes_of_condition(const Condition *condition, GroupKey *key)
{
	const Const *value = condition->constant;
	Hashes one = {palloc(sizeof(uint64)), 1};

	if (value == NULL)
		one.items[0] = NULL_KEY_HASH;
	else if (value->constisnull)
		one.count = 0;
	else if (IsA(condition->clause, ScalarArrayOpExpr))
		return hashes_of_array(key, DatumGetArrayTypeP(value->constvalue));
	else
		one.items[0] = hash_of_value(key, value->constvalue, value->constlen);
	return one;
}

/* Of the conditions that name the key's values, the one with the fewest.  False if there is none.
 */
static bool
hashes_of_key(const Conditions *conditions, int number, Hashes *fewest)
{
	GroupKey *key = &conditions->shape->keys[number];
	bool found = false;
	ListCell *cell;

	foreach(cell, conditions->all)
	{
		const Condition *condition = lfirst(cell);
		Hashes hashes;

		if (condition->key != number || !names_values(condition, key))
			continue;
		hashes = hashes_of_condition(condition, key);
		if (!found || hashes.count < fewest->count)
			*fewest = hashes;
		found = true;
	}
	return found;
}

bool
conditions_hashes(const Conditions *conditions, uint64 **hashes, size_t *count)
{
	size_t most = Min(get_hash_memory_limit(), MaxAllocSize) / sizeof(uint64);
	Hashes all = {palloc(sizeof(uint64)), 1};

	all.items[0] = EMPTY_HASH;
	for (int number = 0; number < conditions->shape->key_count; number++)
	{
		Hashes key = {0};
		Hashes longer = {0};

		if (!hashes_of_key(conditions, number, &key) || all.count * key.count > most)
			return false;
		longer.items = palloc(sizeof(uint64) * all.count * key.count);
		for (size_t i = 0; i < all.count; i++)
			for (size_t j = 0; j < key.count; j++)
				longer.items[longer.count++] = hash_extend(all.items[i], key.items[j]);
		all = longer;
	}
	qsort(all.items, all.count, sizeof(uint64), compare_hashes);
	*hashes = all.items;
	*count = qunique(all.items, all.count, sizeof(uint64), compare_hashes);
	return true;
}

static Node *
put_key_for_column(Node *node, void *key)
{
	return node != NULL && IsA(node, Var) ? copyObject((Node *) key)
										  : expression_tree_mutator(node, put_key_for_column, key);
}

List *
conditions_for_table(const Conditions *conditions)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, conditions->all)
	{
		const Condition *condition = lfirst(cell);
		Expr *clause = copyObject(condition->clause);

		if (IsA(clause, OpExpr))
			lsecond(((OpExpr *) clause)->args) = condition->constant;
		else if (IsA(clause, ScalarArrayOpExpr))
			lsecond(((ScalarArrayOpExpr *) clause)->args) = condition->constant;
		clauses = lappend(clauses,
						  put_key_for_column((Node *) clause,
											 conditions->shape->keys[condition->key].expression));
	}
	return clauses;
}
