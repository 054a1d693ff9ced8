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

void
owner_enter(Oid role, const char *search_path, Identity *caller)
{
	GetUserIdAndSecContext(&caller->user, &caller->security);
	SetUserIdAndSecContext(role, caller->security | SECURITY_RESTRICTED_OPERATION);
	caller->nest_level = search_path != NULL ? NewGUCNestLevel() : 0;
	if (search_path != NULL)
		set_config_option("search_path", search_path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
						  true, 0, false);
}

void
owner_leave(const Identity *caller)
{
	if (caller->nest_level > 0)
		AtEOXact_GUC(false, caller->nest_level);
	SetUserIdAndSecContext(caller->user, caller->security);
}

static void
run_with_path(Relation heap, Relation index, IndexAction action, const char *search_path)
{
	Identity caller;

	owner_enter(heap->rd_rel->relowner, search_path, &caller);
	action(heap, index);
	owner_leave(&caller);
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
