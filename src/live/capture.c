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
#include "live/parts/pending.h"
#include "live/parts/summons.h"
#include "live/parts/triggers.h"
#include "live/states/bundler.h"

typedef struct Capture
{
	Tally *tally;
	Bundler *bundler;
} Capture;

/* One of a statement's transition tables. */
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
open_transition(Tuplestorestate *rows, Relation relation)
{
	if (rows == NULL)
		return (Transition){0};
	tuplestore_select_read_pointer(rows, tuplestore_alloc_read_pointer(rows, EXEC_FLAG_REWIND));
	tuplestore_rescan(rows);
	return (Transition){rows,
						MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsMinimalTuple)};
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
capture_statement(const Capture *capture, const TriggerData *call)
{
	Transition taken = open_transition(call->tg_oldtable, call->tg_relation);
	Transition added = open_transition(call->tg_newtable, call->tg_relation);

	while (taken.rows != NULL || added.rows != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		capture_change(capture, next_row(&taken), next_row(&added));
	}
}

static void
capture_row(const Capture *capture, const TriggerData *call)
{
	if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
		capture_change(capture, NULL, call->tg_trigslot);
	else
		capture_change(capture, call->tg_trigslot,
					   TRIGGER_FIRED_BY_UPDATE(call->tg_event) ? call->tg_newslot : NULL);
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

static void
capture(LiveView *view, Relation unfolded, const TriggerData *call, int64 rows)
{
	Identity caller;
	Capture capture;

	live_view_enter(view, false, &caller);
	capture.tally = tally_begin(view->shape, call->tg_relation);
	capture.bundler = bundler_begin(view->shape, (double) rows);
	if (TRIGGER_FIRED_FOR_ROW(call->tg_event))
		capture_row(&capture, call);
	else
		capture_statement(&capture, call);
	append_states(unfolded, capture.bundler);
	bundler_end(capture.bundler);
	tally_end(capture.tally);
	owner_leave(&caller);
}

/*
 * We look at the view's functions only once we have locked the state table.  A rebuild can thus
 * wait for every writer that may have used an earlier version of one.
 */
static void
capture_if_possible(Oid oid, const TriggerData *call, int64 rows)
{
	LiveView *view = live_view_find(oid);
	Relation unfolded;

	if (view == NULL || rows == 0)
		return;
	unfolded = relation_open(view->unfolded, RowExclusiveLock);
	view = live_view_find(oid);
	if (view != NULL && live_view_shape(view) != NULL)
		capture(view, unfolded, call, rows);
	else if (view != NULL)
		header_spoil(view);
	relation_close(unfolded, NoLock);
}

/* The row trigger fires for all that a replica session does, not just for what has no statement. */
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

/* A new file would show in the fingerprint, but a table of this transaction may be emptied in
 * place. */
static void
note_truncation(Oid oid)
{
	LiveView *view = live_view_find(oid);

	if (view != NULL)
		header_spoil(view);
	summon_folder_at_commit();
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
		capture_if_possible(view, call, statement_covers_row(view, call) ? 0 : 1);
	else
	{
		capture_if_possible(view, call,
							count_rows(call->tg_oldtable) + count_rows(call->tg_newtable));
		pending_end(view, relation, event);
	}
	return PointerGetDatum(NULL);
}
