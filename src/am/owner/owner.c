/*
 * Any user of a table can set off the rebuild of its index.  That user must neither lend rights to
 * the index's functions nor choose which ones run.  So, like REINDEX, we switch to the table's
 * owner in a security-restricted operation, and we set a search path of our own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "am/owner/owner.h"
#include "am/owner/search_path.h"
#include "common/compat.h"

/* After an error, the abort of the transaction or subtransaction restores the user and the path. */
static void
run_with_path(Relation heap, Relation index, IndexAction action, const char *search_path)
{
	Oid user;
	int security;
	int nest_level;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(heap->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	nest_level = NewGUCNestLevel();
	set_config_option("search_path", search_path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);
	action(heap, index);
	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security);
}

static bool
is_unresolved_name(int code)
{
	return code == ERRCODE_UNDEFINED_FUNCTION || code == ERRCODE_UNDEFINED_OBJECT ||
		   code == ERRCODE_UNDEFINED_TABLE;
}

/* Returns false if the action failed because the path lacks something that it names. */
static bool
try_with_path(Relation heap, Relation index, IndexAction action, const char *search_path)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner resources = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		run_with_path(heap, index, action, search_path);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = resources;
	if (error != NULL && !is_unresolved_name(error->sqlerrcode))
		ReThrowError(error);
	return error == NULL;
}

/*
 * The recorded path comes first, since a wider one might resolve an overloaded name otherwise.
 * It can lack a name if the build saw no row that needs it, or if a schema or function has changed.
 */
void
run_as_owner(Relation heap, Relation index, IndexAction action)
{
	const char *recorded = search_path_recorded(index);

	/* A parallel query may be unable to begin a subtransaction, and so gets one attempt. */
	if (recorded != NULL && IsInParallelMode())
		run_with_path(heap, index, action, recorded);
	else if (recorded == NULL || !try_with_path(heap, index, action, recorded))
		run_with_path(heap, index, action, search_path_widened(heap, index));
}
