/*
 * A statement's backlogs of entries, and the hooks that end them; see backlog.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/backlog.h"
#include "common/compat.h"

/* More would gain little, and a statement may have a backlog for each index of each partition. */
#define BACKLOG_ENTRIES 64
#define BACKLOG_BODY_BYTES 6144

/* A running statement that may have backlogs. */
typedef struct Statement
{
	MemoryContext memory; /* the ii_Context of its indexes, and of no other statement's */
	slist_head backlogs;
} Statement;

typedef enum BacklogState
{
	BACKLOG_OPEN,
	BACKLOG_SETTLING, /* and it stays so after an error */
	BACKLOG_ENDED
} BacklogState;

struct Backlog
{
	Deferred deferred; /* first, so that it can be cast */
	BacklogState state;
	Oid index;
	IndexHandle *handle;
	BacklogSink sink;
	void *context;
	slist_node in_statement;
	dlist_node in_unsettled; /* while it is open and has entries */
	uint32 count;
	uint32 body_bytes;
	IndexEntry entries[BACKLOG_ENTRIES];
	uint64 bodies[BACKLOG_BODY_BYTES / sizeof(uint64)];
};

static Statement *innermost;
static dlist_head unsettled = DLIST_STATIC_INIT(unsettled);
static ExecutorRun_hook_type next_run_hook;
static ProcessUtility_hook_type next_utility_hook;

/*
 * A function's scan may settle the backlog, and its exception block may catch an error in that.  We
 * cannot tell which entries got in, so the statement that they belong to must fail too.
 */
static void
require_intact(const Backlog *backlog)
{
	if (unlikely(backlog->state == BACKLOG_SETTLING))
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("could not add the rows of this statement to index \"%s\"",
					   get_rel_name(backlog->index)),
				errdetail("An attempt failed inside a function, which caught the error."));
}

static void
settle_in(Backlog *backlog, Relation index)
{
	dlist_delete(&backlog->in_unsettled);
	backlog->state = BACKLOG_SETTLING;
	backlog->sink(backlog->context, index, backlog->entries, backlog->count);
	backlog->state = BACKLOG_OPEN;
	backlog->count = backlog->body_bytes = 0;
	backlog->handle->deferred = NULL;
}

/* COPY has closed its indexes by the time that it returns. */
static void
settle(Deferred *deferred)
{
	Backlog *backlog = (Backlog *) deferred;
	MemoryContext memory;
	MemoryContext caller;
	Relation index;

	require_intact(backlog);
	if (backlog->count == 0)
		return;
	memory = AllocSetContextCreate(CurrentMemoryContext, "pmaccel backlog", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	index = index_open(backlog->index, RowExclusiveLock);
	settle_in(backlog, index);
	index_close(index, RowExclusiveLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/* In an epoch, our caller is a comparison function, whose result depends on no table. */
static void
settle_all(void)
{
	while (!dlist_is_empty(&unsettled) && !handle_in_epoch(NULL))
		settle(&dlist_head_element(Backlog, in_unsettled, &unsettled)->deferred);
}

Backlog *
backlog_begin(Relation index, const IndexInfo *info, BacklogSink sink, void *context)
{
	IndexHandle *handle = handle_get(index);
	Backlog *backlog;

	if (innermost == NULL || innermost->memory != info->ii_Context ||
		handle->method->ops->insert_many == NULL || index->rd_index->indisunique ||
		index->rd_index->indisexclusion || IsolationIsSerializable())
		return NULL;
	backlog = MemoryContextAlloc(info->ii_Context, sizeof(Backlog));
	memset(backlog, 0, offsetof(Backlog, entries));
	backlog->deferred.settle = settle;
	backlog->index = RelationGetRelid(index);
	backlog->handle = handle;
	backlog->sink = sink;
	backlog->context = context;
	slist_push_head(&innermost->backlogs, &backlog->in_statement);
	return backlog;
}

bool
backlog_add(Backlog *backlog, Relation index, const IndexEntry *entry)
{
	uint32 size = TYPEALIGN(sizeof(uint64), entry->size);
	IndexEntry *kept;

	require_intact(backlog);
	if (unlikely(backlog->state == BACKLOG_ENDED || size > BACKLOG_BODY_BYTES))
		return false;
	if (backlog->count == BACKLOG_ENTRIES || backlog->body_bytes + size > BACKLOG_BODY_BYTES)
		settle_in(backlog, index);
	if (backlog->count == 0)
	{
		/* A statement that has called ours may have a backlog for the same index. */
		handle_settle(backlog->handle);
		backlog->handle->deferred = &backlog->deferred;
		dlist_push_tail(&unsettled, &backlog->in_unsettled);
	}
	kept = &backlog->entries[backlog->count++];
	*kept = *entry;
	if (size > 0)
		kept->body =
			memcpy((char *) backlog->bodies + backlog->body_bytes, entry->body, entry->size);
	backlog->body_bytes += size;
	return true;
}

/* It is not on the stack, since an error must not undo what has been stored in it. */
static Statement *
statement_in(MemoryContext memory)
{
	Statement *statement = MemoryContextAllocZero(memory, sizeof(Statement));

	statement->memory = memory;
	return statement;
}

static void
settle_statement(Statement *statement)
{
	slist_iter position;

	slist_foreach(position, &statement->backlogs)
		settle(&slist_container(Backlog, in_statement, position.cur)->deferred);
}

/* Entries that are left belong to a statement that has failed, so their rows are dead. */
static void
end_statement(Statement *statement, Statement *outer)
{
	slist_iter position;

	slist_foreach(position, &statement->backlogs)
	{
		Backlog *backlog = slist_container(Backlog, in_statement, position.cur);

		if (backlog->state == BACKLOG_OPEN && backlog->count > 0)
			dlist_delete(&backlog->in_unsettled);
		if (backlog->handle->deferred == &backlog->deferred)
			backlog->handle->deferred = NULL;
		backlog->state = BACKLOG_ENDED;
	}
	innermost = outer;
}

/* A data-modifying WITH query may have an ON CONFLICT clause, and shares the statement's memory. */
static bool
plan_may_defer(const PlannedStmt *planned)
{
	return IsA(planned->planTree, ModifyTable) && !planned->hasModifyingCTE &&
		   ((const ModifyTable *) planned->planTree)->onConflictAction == ONCONFLICT_NONE;
}

static void
run_executor(EXECUTOR_RUN_PARAMETERS)
{
	Statement *outer = innermost;
	Statement *statement;

	if (query->plannedstmt->parallelModeNeeded)
		settle_all();
	if (!plan_may_defer(query->plannedstmt))
	{
		next_run_hook(EXECUTOR_RUN_ARGUMENTS);
		return;
	}
	innermost = statement = statement_in(query->estate->es_query_cxt);
	PG_TRY();
	{
		next_run_hook(EXECUTOR_RUN_ARGUMENTS);
		settle_statement(statement);
	}
	PG_FINALLY();
	{
		end_statement(statement, outer);
	}
	PG_END_TRY();
}

static void
run_utility(PlannedStmt *planned, const char *source, bool read_only, ProcessUtilityContext context,
			ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *receiver,
			QueryCompletion *completion)
{
	Statement *outer = innermost;
	Statement *statement;

	settle_all();
	if (!IsA(planned->utilityStmt, CopyStmt) || !((CopyStmt *) planned->utilityStmt)->is_from)
	{
		next_utility_hook(planned, source, read_only, context, parameters, environment, receiver,
						  completion);
		return;
	}
	innermost = statement = statement_in(CurrentMemoryContext);
	PG_TRY();
	{
		next_utility_hook(planned, source, read_only, context, parameters, environment, receiver,
						  completion);
		settle_statement(statement);
	}
	PG_FINALLY();
	{
		end_statement(statement, outer);
	}
	PG_END_TRY();
}

void
backlog_init(void)
{
	next_run_hook = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = run_utility;
}
