/*
 * Converts the arguments of scan keys; see operand.h.  Most of this file is for cross-type
 * operators, such as a bigint column against an integer, or a date column against a timestamptz.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"

#include "am/methods/ordered/operand.h"

/* No time zone is this far from UTC, and none has changed its offset by as much at once. */
#define ZONE_REACH (2 * USECS_PER_DAY)

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static bool
is_datetime(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static FmgrInfo *
find_comparison(const Column *column, Oid left, Oid right)
{
	Oid function = get_opfamily_proc(column->family, left, right, COMPARE_PROC);
	FmgrInfo *info;

	if (!OidIsValid(function))
		return NULL;
	info = palloc(sizeof(FmgrInfo));
	fmgr_info(function, info);
	return info;
}

static Conversion
choose_cross_type_conversion(OperandType *type)
{
	const Column *column = type->column;

	if (kind_is_word(column->kind) && ((is_integer(column->type) && is_integer(type->type)) ||
									   (is_float(column->type) && is_float(type->type))))
	{
		type->kind = type->type == INT2OID     ? KIND_INT16
					 : type->type == INT4OID   ? KIND_INT32
					 : type->type == INT8OID   ? KIND_INT64
					 : type->type == FLOAT4OID ? KIND_FLOAT4
											   : KIND_FLOAT8;
		return CONVERT_TO_WORD;
	}
	if (kind_is_word(column->kind) && is_datetime(column->type) && is_datetime(type->type))
	{
		/* In these pairs the operator itself turns the argument into the column's type. */
		type->is_exact = column->type == TIMESTAMPTZOID || type->type == DATEOID;
		return CONVERT_DATETIME;
	}
	if (column->type == TEXTOID && type->type == NAMEOID)
		return CONVERT_NAME_TO_TEXT;
	if (column->kind < KIND_COLLATED_TEXT)
		return CONVERT_IMPOSSIBLE;
	type->versus_stored = find_comparison(column, column->type, type->type);
	type->versus_own = find_comparison(column, type->type, type->type);
	return type->versus_stored != NULL && type->versus_own != NULL ? CONVERT_NOTHING
																   : CONVERT_IMPOSSIBLE;
}

void
operand_type_init(OperandType *type, const Column *column, Oid argument_type)
{
	*type = (OperandType){
		.column = column, .type = argument_type, .kind = column->kind, .is_exact = true};
	if (!OidIsValid(argument_type) || argument_type == column->type)
		type->conversion = kind_is_word(column->kind) ? CONVERT_TO_WORD : CONVERT_NOTHING;
	else
		type->conversion = choose_cross_type_conversion(type);
	type->is_exact &= type->conversion != CONVERT_IMPOSSIBLE;
}

void
operand_type_init_member(OperandType *type, const Column *column, Oid argument_type)
{
	operand_type_init(type, column, argument_type);
	type->versus_argument = find_comparison(column, column->type, argument_type);
	if (type->versus_argument == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the index's operator family has no function to compare %s with %s",
					   format_type_be(column->type), format_type_be(argument_type)));
}

/*
 * Converts the argument to the column's type.  One that overflows is placed between the finite
 * values and infinity, which is where the cross-type operators place it.
 */
static Timestamp
widen_datetime(const OperandType *type, Datum argument)
{
	int overflow;
	Timestamp widened;

	if (type->type != DATEOID)
		widened = timestamp2timestamptz_opt_overflow(DatumGetTimestamp(argument), &overflow);
	else if (type->column->type == TIMESTAMPOID)
		widened = date2timestamp_opt_overflow(DatumGetDateADT(argument), &overflow);
	else
		widened = date2timestamptz_opt_overflow(DatumGetDateADT(argument), &overflow);
	return overflow == 0 ? widened : overflow > 0 ? DT_NOEND - 1 : DT_NOBEGIN + 1;
}

/*
 * The local times that might equal an instant.  Around a change of the zone's offset, local times
 * and instants do not order alike, so we try every offset that is in force nearby.
 */
static void
local_time_range(TimestampTz instant, Timestamp *low, Timestamp *high)
{
	*low = DT_NOEND;
	*high = DT_NOBEGIN;
	for (int64 shift = -ZONE_REACH; shift <= ZONE_REACH; shift += ZONE_REACH / 2)
	{
		struct pg_tm fields;
		fsec_t fraction;
		int seconds_west;

		if (!IS_VALID_TIMESTAMP(instant + shift) ||
			timestamp2tm(instant + shift, &seconds_west, &fields, &fraction, NULL, NULL) != 0)
		{
			*low = instant - ZONE_REACH;
			*high = instant + ZONE_REACH;
			return;
		}
		*low = Min(*low, instant - seconds_west * USECS_PER_SEC);
		*high = Max(*high, instant - seconds_west * USECS_PER_SEC);
	}
}

static int64
day_of(Timestamp time)
{
	if (TIMESTAMP_NOT_FINITE(time))
		return time < 0 ? DATEVAL_NOBEGIN : DATEVAL_NOEND;
	return time / USECS_PER_DAY - (time % USECS_PER_DAY < 0);
}

static void
convert_datetime(const OperandType *type, Datum argument, Operand *low, Operand *high)
{
	bool to_days = type->column->type == DATEOID;
	Timestamp first = type->is_exact ? widen_datetime(type, argument) : DatumGetTimestamp(argument);
	Timestamp last = first;

	if (type->type == TIMESTAMPTZOID && !TIMESTAMP_NOT_FINITE(first))
		local_time_range(DatumGetTimestampTz(argument), &first, &last);
	*low = word_of_integer(to_days ? day_of(first) : first);
	*high = word_of_integer(to_days ? day_of(last) : last);
}

void
operand_convert(const OperandType *type, Datum argument, Operand *low, Operand *high)
{
	if (type->conversion == CONVERT_DATETIME)
		convert_datetime(type, argument, low, high);
	else if (type->conversion == CONVERT_TO_WORD)
		*low = *high = word_of(type->kind, argument);
	else if (type->conversion == CONVERT_NAME_TO_TEXT)
		*low = *high = CStringGetTextDatum(NameStr(*DatumGetName(argument)));
	else
		*low = *high = argument;
}

int
operand_compare_datums(const OperandType *type, Datum stored, Operand operand)
{
	const Column *column = type->column;

	if (type->versus_stored == NULL)
		return column_compare(column, stored, operand);
	return DatumGetInt32(
		FunctionCall2Coll(type->versus_stored, column->collation, stored, operand));
}

int
operand_compare(const OperandType *type, Operand a, Operand b)
{
	const Column *column = type->column;

	if (kind_is_word(column->kind))
		return compare_words(a, b);
	if (type->versus_own == NULL)
		return column_compare(column, a, b);
	return DatumGetInt32(FunctionCall2Coll(type->versus_own, column->collation, a, b));
}

bool
operands_compare(TypedOperand a, TypedOperand b, int *order)
{
	if (!operand_types_compare(a.type, b.type))
		return false;
	if ((a.type->versus_own == NULL) == (b.type->versus_own == NULL))
		*order = operand_compare(a.type, a.operand, b.operand);
	else if (a.type->versus_own == NULL)
		*order = operand_compare_datums(b.type, a.operand, b.operand);
	else
	{
		*order = operand_compare_datums(a.type, b.operand, a.operand);
		INVERT_COMPARE_RESULT(*order);
	}
	return true;
}
