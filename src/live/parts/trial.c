/*
 * Catches the errors of a live view's expressions; see trial.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "live/parts/trial.h"

static bool
comes_from_outside(int code)
{
	int category = ERRCODE_TO_CATEGORY(code);

	return category == ERRCODE_TRANSACTION_ROLLBACK || category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_SYSTEM_ERROR ||
		   code == ERRCODE_LOCK_NOT_AVAILABLE;
}

ErrorData *
trial_run(void (*work)(void *context), void *context)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner resources = CurrentResourceOwner;
	ErrorData *volatile failure = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(context);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		failure = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	CurrentResourceOwner = resources;
	MemoryContextSwitchTo(memory);
	if (failure != NULL && comes_from_outside(failure->sqlerrcode))
		ReThrowError(failure);
	return failure;
}
