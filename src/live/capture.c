/*
 * The function of a live view's triggers.  After each statement it groups the rows that were added
 * and taken, and appends their states.  It reads no state and changes none, so it waits for nobody.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/memutils.h"

#include "common/shared.h"
#include "live/parts/header.h"
#include "live/parts/partition_rows.h"
#include "live/parts/pending.h"
#include "live/parts/summons.h"
#include "live/parts/trial.h"
#include "live/parts/triggers.h"
#include "live/states/bundler.h"

/* What a statement has changed, or else one row.  Any of the rows may be NULL. */
typedef struct Changes
{
	Relation relation; /* whose layout they have, or NULL for that of the view's table */
	TupleDesc columns;
	Tuplestorestate *taken_rows;
	Tuplestorestate *added_rows;
	TupleTableSlot *taken;
	TupleTableSlot *added;
} Changes;

typedef struct Capture
{
	Shape *shape;
	const Changes *changes;
	Tally *tally;
	Bundler *bundler;
} Capture;

/* The rows that a statement has taken, or those that it has added. */
typedef struct Transition
{
	Tuplestorestate *rows; /* NULL once they are used up */
	TupleTableSlot *slot;
} Transition;

PG_FUNCTION_INFO_V1(pmaccel_live_capture);

/* Either row may be NULL.  An UPDATE of columns that the view ignores leaves no state. */
static inline void
capture_change(const Capture *capture, TupleTableSlot *taken, TupleTableSlot *added)
{
	if (taken != NULL && added != NULL && tally_rows_agree(capture->tally, taken, added))
		return;
	if (taken != NULL)
		bundler_add_row(capture->bundler, capture->tally, taken, ROW_TAKEN);
	if (added != NULL)
		bundler_add_row(capture->bundler, capture->tally, added, ROW_ADDED);
}

/* Other triggers read the same tuplestore, so we take a read pointer of our own. */
static Transition
open_transition(Tuplestorestate *rows, TupleDesc columns)
{
	if (rows == NULL)
		return (Transition){0};
	tuplestore_select_read_pointer(rows, tuplestore_alloc_read_pointer(rows, EXEC_FLAG_REWIND));
	tuplestore_rescan(rows);
	return (Transition){rows, MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple)};
}

static inline TupleTableSlot *
next_row(Transition *transition)
{
	if (transition->rows == NULL)
		return NULL;
	if (tuplestore_gettupleslot(transition->rows, true, false, transition->slot))
		return transition->slot;
	ExecDropSingleTupleTableSlot(transition->slot);
	transition->rows = NULL;
	return NULL;
}

static void
capture_statement(const Capture *capture, const Changes *changes)
{
	Transition taken = open_transition(changes->taken_rows, changes->columns);
	Transition added = open_transition(changes->added_rows, changes->columns);

	while (taken.rows != NULL || added.rows != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		capture_change(capture, next_row(&taken), next_row(&added));
	}
}

static void
append_states(Relation unfolded, Bundler *bundler)
{
	StateWriter *writer = NULL;
	uint64 hash;
	Bytes bundle;

	while (bundler_next(bundler, &hash, &bundle))
	{
		if (writer == NULL)
			writer = state_writer_begin(unfolded);
		state_writer_add(writer, hash, bundle);
	}
	if (writer == NULL)
		return;
	state_writer_end(writer);
	summon_folder_at_commit();
}

static int64
count_rows(Tuplestorestate *rows)
{
	return rows != NULL ? tuplestore_tuple_count(rows) : 0;
}

static int64
count_changes(const Changes *changes)
{
	return count_rows(changes->taken_rows) + count_rows(changes->added_rows) +
		   (changes->taken != NULL) + (changes->added != NULL);
}

static void
tally_changes(void *context)
{
	Capture *capture = context;
	const Changes *changes = capture->changes;

	capture->tally = tally_begin(capture->shape, changes->relation);
	capture_change(capture, changes->taken, changes->added);
	capture_statement(capture, changes);
	tally_end(capture->tally);
}

/* If an expression fails on a row, the write goes on, and reads then run the query. */
static void
capture(LiveView *view, Relation unfolded, const Changes *changes)
{
	Capture capture = {.shape = view->shape, .changes = changes};
	bool has_failed = false;
	Identity caller;

	live_view_enter(view, false, &caller);
	capture.bundler = bundler_begin(view->shape, (double) count_changes(changes));
	if (view->shape->may_fail)
		has_failed = trial_run(tally_changes, &capture) != NULL;
	else
		tally_changes(&capture);
	if (has_failed)
		header_spoil(view);
	else
		append_states(unfolded, capture.bundler);
	bundler_end(capture.bundler);
	owner_leave(&caller);
}

/*
 * We look at the view's functions only once we have locked the state table.  A rebuild can thus
 * wait for every writer that may have used an earlier version of one.
 */
static void
capture_if_possible(Oid oid, const Changes *changes)
{
	LiveView *view = live_view_find(oid);
	Relation unfolded;

	if (view == NULL || count_changes(changes) == 0)
		return;
	unfolded = relation_open(view->unfolded, RowExclusiveLock);
	view = live_view_find(oid);
	if (view != NULL && live_view_shape(view) != NULL)
		capture(view, unfolded, changes);
	else if (view != NULL)
		header_spoil(view);
	relation_close(unfolded, NoLock);
}

/* Only logical replication changes rows without a statement. */
static bool
statement_covers_row(Oid view, const TriggerData *call)
{
	HeapTupleHeader row = call->tg_trigtuple->t_data;

	/* Only COPY writes frozen rows. */
	if (TRIGGER_FIRED_BY_INSERT(call->tg_event) && HeapTupleHeaderXminFrozen(row))
		return true;
	return pending_covers(view, TRIGGER_FIRED_BY_INSERT(call->tg_event)
									? HeapTupleHeaderGetCmin(row)
									: HeapTupleHeaderGetCmax(row));
}

static void
after_row(Oid oid, const TriggerData *call)
{
	bool is_insert = TRIGGER_FIRED_BY_INSERT(call->tg_event);
	Changes row = {.relation = call->tg_relation};
	LiveView *view;

	row.taken = is_insert ? NULL : call->tg_trigslot;
	row.added = is_insert ? call->tg_trigslot : NULL;
	if (TRIGGER_FIRED_BY_UPDATE(call->tg_event))
		row.added = call->tg_newslot;
	if (!statement_covers_row(oid, call))
		capture_if_possible(oid, &row);
	else if (!trigger_gathers_rows(call->tg_trigger) || (view = live_view_find(oid)) == NULL)
		return;
	else if (live_view_shape(view) != NULL)
		partition_rows_add(view, row.relation, row.taken, row.added);
	else
		header_spoil(view);
}

static void
after_statement(Oid view, const TriggerData *call)
{
	Relation table = call->tg_relation;
	PartitionRows *rows;

	if (!trigger_gathers_rows(call->tg_trigger))
		capture_if_possible(view, &(Changes){.relation = table,
											 .columns = RelationGetDescr(table),
											 .taken_rows = call->tg_oldtable,
											 .added_rows = call->tg_newtable});
	else if ((rows = partition_rows_claim(view)) != NULL)
	{
		capture_if_possible(view, &(Changes){.columns = rows->columns,
											 .taken_rows = rows->taken,
											 .added_rows = rows->added});
		partition_rows_free(rows);
	}
}

/* A new file would show in the fingerprint, but a table of this transaction may be emptied in
 * place. */
static void
note_truncation(Oid oid)
{
	LiveView *view = live_view_find(oid);

	if (view != NULL)
		header_spoil(view);
}

Datum
pmaccel_live_capture(PG_FUNCTION_ARGS)
{
	const TriggerData *call = (const TriggerData *) fcinfo->context;
	Oid view;
	Oid relation;
	int event;

	if (!CALLED_AS_TRIGGER(fcinfo) || !call->tg_trigger->tgisinternal)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("only a live view's own triggers can call %s()", CAPTURE_FUNCTION));
	shared_require();
	view = view_of_trigger(call->tg_trigger->tgargs[0]);
	relation = RelationGetRelid(call->tg_relation);
	event = (int) (call->tg_event & TRIGGER_EVENT_OPMASK);
	if (event == TRIGGER_EVENT_TRUNCATE)
		note_truncation(view);
	else if (TRIGGER_FIRED_BEFORE(call->tg_event))
		pending_begin(view, relation, event);
	else if (TRIGGER_FIRED_FOR_ROW(call->tg_event))
		after_row(view, call);
	else
	{
		after_statement(view, call);
		pending_end(view, relation, event);
	}
	return PointerGetDatum(NULL);
}
