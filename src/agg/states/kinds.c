/*
 * Says which aggregates have a fast path, and which state each needs.  The planner's side and the
 * fast grouper both ask, and must get the same answer.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "agg/records/keys.h"
#include "agg/states/state.h"
#include "common/equality.h"

static StateKind
kind_of_extreme(Oid function)
{
	switch (function)
	{
		case F_MIN_INT2:
		case F_MIN_INT4:
		case F_MIN_INT8:
		case F_MIN_DATE:
		case F_MIN_TIME:
		case F_MIN_TIMESTAMP:
		case F_MIN_TIMESTAMPTZ:
		case F_BOOL_AND:
		case F_EVERY:
			return STATE_MIN;
		case F_MAX_INT2:
		case F_MAX_INT4:
		case F_MAX_INT8:
		case F_MAX_DATE:
		case F_MAX_TIME:
		case F_MAX_TIMESTAMP:
		case F_MAX_TIMESTAMPTZ:
		case F_BOOL_OR:
			return STATE_MAX;
		case F_MIN_FLOAT4:
		case F_MIN_FLOAT8:
			return STATE_FLOAT_MIN;
		case F_MAX_FLOAT4:
		case F_MAX_FLOAT8:
			return STATE_FLOAT_MAX;
		case F_MIN_TEXT:
		case F_MIN_NUMERIC:
			return STATE_LONG_MIN;
		case F_MAX_TEXT:
		case F_MAX_NUMERIC:
			return STATE_LONG_MAX;
		default:
			return STATE_NONE;
	}
}

static StateKind
kind_of_function(Oid function)
{
	switch (function)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return STATE_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
			return STATE_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
			return STATE_AVG;
		case F_SUM_INT8:
			return STATE_WIDE_SUM;
		case F_AVG_INT8:
			return STATE_WIDE_AVG;
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
			return STATE_FLOAT_SUM;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			return STATE_FLOAT_AVG;
		case F_SUM_NUMERIC:
		case F_AVG_NUMERIC:
			return STATE_DECIMAL_SUM;
		default:
			return kind_of_extreme(function);
	}
}

/* The aggregates of one name, with those of floats first. */
#define FLOAT_VARIANTS 2
#define VARIANTS(name)                                                                             \
	{                                                                                              \
		F_##name##_FLOAT4, F_##name##_FLOAT8, F_##name##_INT2, F_##name##_INT4, F_##name##_INT8,   \
			F_##name##_NUMERIC                                                                     \
	}

static const struct
{
	Statistic statistic;
	Oid functions[6];
} spreads[] = {
	{STATISTIC_VAR_POP, VARIANTS(VAR_POP)},         {STATISTIC_VAR_SAMP, VARIANTS(VAR_SAMP)},
	{STATISTIC_VAR_SAMP, VARIANTS(VARIANCE)},       {STATISTIC_STDDEV_POP, VARIANTS(STDDEV_POP)},
	{STATISTIC_STDDEV_SAMP, VARIANTS(STDDEV_SAMP)}, {STATISTIC_STDDEV_SAMP, VARIANTS(STDDEV)},
};

/*
 * The stock state holds squares that are too large or too fine for a numeric, and ours cannot.  A
 * declared precision rules those out.
 */
static bool
has_bounded_squares(const Aggref *aggref)
{
	Node *argument = (Node *) linitial_node(TargetEntry, aggref->args)->expr;

	return linitial_oid(aggref->aggargtypes) != NUMERICOID || exprTypmod(argument) >= 0;
}

static FastPath
path_of_plain(const Aggref *aggref)
{
	Oid function = aggref->aggfnoid;

	for (size_t i = 0; i < lengthof(spreads); i++)
		for (size_t j = 0; j < lengthof(spreads[i].functions); j++)
			if (spreads[i].functions[j] == function)
				return (FastPath){.kind = j < FLOAT_VARIANTS ? STATE_FLOAT_MOMENTS
															 : STATE_DECIMAL_MOMENTS,
								  .statistic = spreads[i].statistic};
	return (FastPath){.kind = kind_of_function(function),
					  .statistic = function == F_AVG_NUMERIC ? STATISTIC_MEAN : STATISTIC_VALUE};
}

bool
percentile_ordering(const Aggref *aggref, Ordering *ordering)
{
	static const Oid comparisons[][2] = {{F_FLOAT4LT, F_FLOAT4GT},
										 {F_FLOAT8LT, F_FLOAT8GT},
										 {F_INT2LT, F_INT2GT},
										 {F_INT4LT, F_INT4GT},
										 {F_INT8LT, F_INT8GT},
										 {F_DATE_LT, F_DATE_GT},
										 {F_TIME_LT, F_TIME_GT},
										 {F_TIMESTAMP_LT, F_TIMESTAMP_GT},
										 {F_TIMESTAMPTZ_LT, F_TIMESTAMPTZ_GT}};
	Oid function = get_opcode(linitial_node(SortGroupClause, aggref->aggorder)->sortop);

	for (size_t i = 0; i < lengthof(comparisons); i++)
	{
		if (function != comparisons[i][0] && function != comparisons[i][1])
			continue;
		*ordering = (Ordering){.is_float = i < FLOAT_VARIANTS,
							   .is_descending = function == comparisons[i][1],
							   .length = get_typlen(aggref->aggtype)};
		return true;
	}
	return false;
}

/* A fraction that is out of range must raise its error, so the stock function keeps those. */
static bool
is_fast_percentile(const Aggref *aggref)
{
	const Const *fraction;
	Ordering ordering;

	if (aggref->aggfnoid != F_PERCENTILE_CONT_FLOAT8_FLOAT8 &&
		aggref->aggfnoid != F_PERCENTILE_DISC_FLOAT8_ANYELEMENT)
		return false;
	fraction = linitial(aggref->aggdirectargs);
	return IsA(fraction, Const) && !fraction->constisnull &&
		   DatumGetFloat8(fraction->constvalue) >= 0 && DatumGetFloat8(fraction->constvalue) <= 1 &&
		   percentile_ordering(aggref, &ordering);
}

/* The stock plan sorts the values, so hashing them must neither fail nor part equal ones. */
static bool
can_hash_distinct(const Aggref *aggref)
{
	Node *argument = (Node *) linitial_node(TargetEntry, aggref->args)->expr;

	return linitial_node(SortGroupClause, aggref->aggdistinct)->hashable &&
		   (OidIsValid(exprCollation(argument)) || !type_is_collatable(exprType(argument))) &&
		   !type_hash_splits_equal_values(exprType(argument), exprCollation(argument));
}

FastPath
fast_path(const Aggref *aggref, Stage stage)
{
	FastPath path = path_of_plain(aggref);
	FastPath none = {.kind = STATE_NONE};

	if (is_fast_percentile(aggref))
		return (FastPath){.kind = STATE_SUM, .source = SOURCE_PERCENTILE};
	if (path.kind == STATE_NONE || aggref->aggorder != NIL)
		return none;

	/*
	 * A partial state may come from a stock node or go to one, so it must have the aggregate's own
	 * transition type.  Our states of one word or one field do, and the longer ones do not.
	 */
	if ((stage == STAGE_PARTIAL || stage == STAGE_FINALIZE) && state_words(path.kind) > 1)
		return none;
	if (stage == STAGE_FINALIZE && path.kind == STATE_COUNT)
		path.kind = STATE_SUM;
	if (path.kind == STATE_DECIMAL_MOMENTS && !has_bounded_squares(aggref))
		return none;
	if (aggref->aggdistinct == NIL)
		return path;
	path.source = SOURCE_DISTINCT;
	return can_hash_distinct(aggref) ? path : none;
}
