/*
 * Catches the arithmetic errors of geometric operators.  See arithmetic.h.
 *
 * No subtransaction is needed, because these operators only compute: given detoasted arguments,
 * they take no lock, pin or other resource that an abort would have to release.  A range test on
 * the coordinates could not replace this, since products and quotients of their differences
 * overflow and underflow too.
 */
#include "postgres.h"

#include "am/methods/fbrtree/arithmetic.h"

bool
try_nullable_operator(FmgrInfo *function, Datum left, Datum right, NullableDatum *result)
{
	LOCAL_FCINFO(call, 2);
	MemoryContext caller = CurrentMemoryContext;
	volatile bool has_result = true;

	InitFunctionCallInfoData(*call, function, 2, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){.value = left};
	call->args[1] = (NullableDatum){.value = right};
	PG_TRY();
	{
		result->value = FunctionCallInvoke(call);
		result->isnull = call->isnull;
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		has_result = false;
	}
	PG_END_TRY();
	return has_result;
}

bool
try_operator(FmgrInfo *function, Datum left, Datum right, Datum *result)
{
	NullableDatum nullable;

	if (!try_nullable_operator(function, left, right, &nullable))
		return false;
	*result = nullable.value;
	return !nullable.isnull;
}
