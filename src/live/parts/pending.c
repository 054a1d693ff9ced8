/*
 * The list of statements that have yet to append their states.  capture.c keeps it, and the
 * transaction callbacks in ddl.c clean it up.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "replication/logicalworker.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "live/parts/pending.h"

typedef struct Pending
{
	Oid view;
	Oid relation;
	int event;
	CommandId command; /* its rows have this command ID, or a later one */
	SubTransactionId subtransaction;
} Pending;

/* In TopTransactionContext, the newest last. */
static List *statements;

/*
 * States can have a later command ID than their rows, if the statement ran others.  A snapshot from
 * between the two can outlive the statement, in a cursor.  Its curcid is at most this, or it is
 * zero.
 */
static CommandId torn_until;

void
pending_begin(Oid view, Oid relation, int event)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Pending *statement = palloc(sizeof(Pending));

	*statement = (Pending){view, relation, event,
						   ActiveSnapshotSet() ? GetActiveSnapshot()->curcid : FirstCommandId,
						   GetCurrentSubTransactionId()};
	statements = lappend(statements, statement);
	MemoryContextSwitchTo(caller);
}

void
pending_end(Oid view, Oid relation, int event)
{
	for (int i = list_length(statements) - 1; i >= 0; i--)
	{
		Pending *statement = list_nth(statements, i);

		if (statement->view != view || statement->relation != relation || statement->event != event)
			continue;

		/* We use the command ID up, so that the next statement's snapshot is not taken for torn. */
		if (statement->command != GetCurrentCommandId(false))
			torn_until = GetCurrentCommandId(true);
		statements = list_delete_nth_cell(statements, i);
		pfree(statement);
		return;
	}
}

bool
pending_covers(Oid view, CommandId command)
{
	ListCell *cell;

	foreach(cell, statements)
	{
		const Pending *statement = lfirst(cell);

		if (statement->view == view && statement->command <= command)
			return true;
	}
	return false;
}

/*
 * A snapshot sees the changes of commands before its curcid.  A parallel worker lacks its leader's
 * list, and nothing tells us when logical replication has applied a row but not yet fired our
 * trigger.
 */
bool
pending_tears(Oid view, Snapshot snapshot)
{
	if (snapshot->curcid == FirstCommandId)
		return false;
	return IsParallelWorker() || IsLogicalWorker() || snapshot->curcid <= torn_until ||
		   pending_covers(view, snapshot->curcid - 1);
}

void
pending_abort(SubTransactionId subtransaction)
{
	while (statements != NIL && ((Pending *) llast(statements))->subtransaction >= subtransaction)
	{
		pfree(llast(statements));
		statements = list_delete_last(statements);
	}
}

void
pending_forget(void)
{
	statements = NIL;
	torn_until = FirstCommandId;
}
