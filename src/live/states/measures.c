/*
 * Says which aggregates a live view can have, and which measures each needs.  shape.c calls it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "live/states/shape.h"

/* Of PostgreSQL's own aggregates, all that have one of these names. */
static const struct
{
	const char *name;
	OutputKind kind;
	Statistic statistic;
} known[] = {
	{"count", OUTPUT_COUNT, STATISTIC_VALUE},
	{"bool_and", OUTPUT_ALL_TRUE, STATISTIC_VALUE},
	{"every", OUTPUT_ALL_TRUE, STATISTIC_VALUE},
	{"bool_or", OUTPUT_ANY_TRUE, STATISTIC_VALUE},
	{"min", OUTPUT_EXTREME, STATISTIC_VALUE},
	{"max", OUTPUT_EXTREME, STATISTIC_VALUE},
	{"sum", OUTPUT_STATISTIC, STATISTIC_VALUE},
	{"avg", OUTPUT_STATISTIC, STATISTIC_MEAN},
	{"var_pop", OUTPUT_STATISTIC, STATISTIC_VAR_POP},
	{"var_samp", OUTPUT_STATISTIC, STATISTIC_VAR_SAMP},
	{"variance", OUTPUT_STATISTIC, STATISTIC_VAR_SAMP},
	{"stddev_pop", OUTPUT_STATISTIC, STATISTIC_STDDEV_POP},
	{"stddev_samp", OUTPUT_STATISTIC, STATISTIC_STDDEV_SAMP},
	{"stddev", OUTPUT_STATISTIC, STATISTIC_STDDEV_SAMP},
};

static bool
recognize(Output *output)
{
	Oid function = output->aggref->aggfnoid;
	const char *name = get_func_name(function);

	for (size_t i = 0; function < FirstGenbkiObjectId && i < lengthof(known); i++)
		if (strcmp(name, known[i].name) == 0)
		{
			output->kind = known[i].kind;
			output->statistic = known[i].statistic;
			return true;
		}
	return false;
}

static MeasureKind
kind_of_measure(OutputKind kind, Oid type)
{
	if (kind == OUTPUT_COUNT)
		return MEASURE_COUNT;
	if (kind == OUTPUT_EXTREME)
		return MEASURE_EXTREME;
	if (kind != OUTPUT_STATISTIC)
		return MEASURE_TRUTH;
	if (type == FLOAT4OID || type == FLOAT8OID)
		return MEASURE_FLOAT;
	return type == INTERVALOID ? MEASURE_INTERVAL : MEASURE_DECIMAL;
}

static Oid
sort_operator_of(Oid aggregate)
{
	return GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggsortop, ObjectIdGetDatum(aggregate));
}

/* Returns the number of the measure, which it adds unless the shape has its like. */
static int
share_measure(Shape *shape, const Measure *wanted)
{
	Measure *added = &shape->measures[shape->measure_count];

	for (int i = 0; i < shape->measure_count; i++)
	{
		const Measure *other = &shape->measures[i];

		if (other->kind == wanted->kind && other->of_squares == wanted->of_squares &&
			other->sort_operator == wanted->sort_operator &&
			equal(other->argument, wanted->argument) && equal(other->filter, wanted->filter))
			return i;
	}
	*added = *wanted;
	if (added->kind == MEASURE_EXTREME)
	{
		PrepareSortSupportFromOrderingOp(added->sort_operator, &added->order);
		shape->has_extremes = true;
	}
	return shape->measure_count++;
}

static const char *
add_measures(Output *output, Shape *shape)
{
	const Aggref *aggref = output->aggref;
	Measure measure = {.filter = aggref->aggfilter};
	Oid type = InvalidOid;

	if (aggref->args != NIL)
	{
		measure.argument = linitial_node(TargetEntry, aggref->args)->expr;
		type = getBaseType(exprType((Node *) measure.argument));
		get_typlenbyval(type, &measure.type.length, &measure.type.by_value);
	}
	measure.kind = kind_of_measure(output->kind, type);
	if (measure.kind == MEASURE_EXTREME)
	{
		const char *refusal = refuse_type(type);

		if (refusal != NULL)
			return refusal;
		if (!OidIsValid(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc))
			return psprintf("a minimum or maximum of type %s, which has no order",
							format_type_be(type));
		measure.sort_operator = sort_operator_of(aggref->aggfnoid);
		measure.order.ssup_cxt = CurrentMemoryContext;
		measure.order.ssup_collation = aggref->inputcollid;
	}
	output->measure = share_measure(shape, &measure);
	if (output->statistic != STATISTIC_VALUE && output->statistic != STATISTIC_MEAN)
	{
		measure.of_squares = true;
		shape->may_fail |= type == NUMERICOID; /* its square can overflow */
		output->squares = share_measure(shape, &measure);
	}
	return NULL;
}

const char *
output_init(Output *output, Aggref *aggref, Shape *shape)
{
	*output = (Output){.aggref = aggref, .measure = NO_MEASURE, .squares = NO_MEASURE};
	if (!recognize(output))
		return psprintf("aggregate %s", format_procedure(aggref->aggfnoid));
	if (aggref->aggdistinct != NIL)
		return "DISTINCT in an aggregate";
	if (aggref->aggorder != NIL)
		return "ORDER BY in an aggregate";
	if (aggref->args != NIL || aggref->aggfilter != NULL)
		return add_measures(output, shape);
	output->kind = OUTPUT_ROWS;
	return NULL;
}
