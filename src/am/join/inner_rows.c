/*
 * Turns matches into rows of the inner scan; see inner_rows.h.  The steps are those of IndexNext(),
 * IndexOnlyNext() and ExecScan(), so conditions run in the order that the planner gave them.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"

#include "am/join/inner_rows.h"

/* We ask for the page of the match that is so many ahead, and for the tuple of a nearer one. */
#define PAGE_DISTANCE 16
#define TUPLE_DISTANCE 8

static InnerScan
describe_plain(IndexScanState *node)
{
	return (InnerScan){.node = &node->ss,
					   .index = node->iss_RelationDesc,
					   .keys = node->iss_ScanKeys,
					   .key_count = node->iss_NumScanKeys,
					   .runtime_keys = node->iss_RuntimeKeys,
					   .runtime_key_count = node->iss_NumRuntimeKeys,
					   .recheck = node->indexqualorig,
					   .heap_slot = node->ss.ss_ScanTupleSlot};
}

static InnerScan
describe_index_only(IndexOnlyScanState *node)
{
	return (InnerScan){.node = &node->ss,
					   .is_index_only = true,
					   .index = node->ioss_RelationDesc,
					   .keys = node->ioss_ScanKeys,
					   .key_count = node->ioss_NumScanKeys,
					   .runtime_keys = node->ioss_RuntimeKeys,
					   .runtime_key_count = node->ioss_NumRuntimeKeys,
					   .recheck = node->recheckqual,
					   .heap_slot = node->ioss_TableSlot};
}

/* An Index Only Scan pads a name that its index stores as a C string, and we do not. */
static bool
stores_c_strings(Relation index)
{
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
		if (TupleDescAttr(RelationGetDescr(index), i)->atttypid == CSTRINGOID)
			return true;
	return false;
}

bool
inner_scan_describe(PlanState *node, InnerScan *scan)
{
	if (IsA(node, IndexScanState))
		*scan = describe_plain((IndexScanState *) node);
	else if (IsA(node, IndexOnlyScanState))
		*scan = describe_index_only((IndexOnlyScanState *) node);
	else
		return false;
	return scan->node->ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine() &&
		   scan->key_count > 0 && !(scan->is_index_only && stores_c_strings(scan->index));
}

InnerRows *
inner_rows_begin(const InnerScan *stock, const NestLoopState *loop, const OuterRows *outer)
{
	InnerRows *rows = palloc(sizeof(InnerRows));
	PlanState *node = &stock->node->ps;
	Relation heap = stock->node->ss_currentRelation;
	Snapshot snapshot = node->state->es_snapshot;
	IndexScanDesc scan = begin_index_scan(heap, stock->index, snapshot, stock->key_count);

	scan->xs_want_itup = stock->is_index_only;
	count_searches_in_node(scan, node);
	rows->stock = *stock;
	rows->wants_columns = node->qual != NULL || node->ps_ProjInfo != NULL ||
						  loop_columns((NestLoop *) loop->js.ps.plan, INNER_VAR) != NULL;
	heap_fetcher_init(&rows->fetcher, heap, snapshot);
	window_init(&rows->window, scan, outer, stock->keys,
				loop->js.single_match || loop->js.jointype == JOIN_ANTI);
	return rows;
}

void
inner_rows_end(InnerRows *rows)
{
	window_end(&rows->window);
	index_endscan(rows->window.scan);
}

void
inner_rows_look_up(InnerRows *rows)
{
	window_look_up(&rows->window);
	rows->next = 0;
}

/* Of a join that wants one match for each row, the later ones are seldom fetched. */
static inline bool
is_likely_fetched(const Window *window, const Match *match)
{
	return !match->is_visible && (!window->wants_first_only || match == window->matches ||
								  match[-1].outer_row != match->outer_row);
}

static inline void
ask_ahead(InnerRows *rows)
{
	const Window *window = &rows->window;
	uint32 end = Min(rows->next + PAGE_DISTANCE, window->count);

	for (; rows->next_page < end; rows->next_page++)
	{
		Match *match = &window->matches[rows->next_page];

		if (is_likely_fetched(window, match))
			match->buffer = heap_fetcher_ask_for_page(&rows->fetcher, match->entry.row);
	}
	for (end = Min(rows->next + TUPLE_DISTANCE, end); rows->next_tuple < end; rows->next_tuple++)
		heap_fetcher_ask_for_tuple(window->matches[rows->next_tuple].buffer,
								   window->matches[rows->next_tuple].entry.row);
}

/*
 * Moves to an outer row's next match, past what the join has left unread of earlier rows.  Returns
 * false if it has none.
 */
static inline bool
find_match(InnerRows *rows, uint32 outer_row)
{
	Window *window = &rows->window;

	for (;;)
	{
		while (rows->next < window->count && window->matches[rows->next].outer_row < outer_row)
			rows->next++;
		if (rows->next < window->count)
			return window->matches[rows->next].outer_row == outer_row;
		if (outer_row < window->complete_rows)
			return false;
		window_fill(window, outer_row);
		rows->next = rows->next_page = rows->next_tuple = 0;
	}
}

static inline bool
fetch_from_heap(InnerRows *rows, const Match *match)
{
	bool all_dead = false;

	ask_ahead(rows);
	if (heap_fetcher_fetch(&rows->fetcher, match->entry.row, match->buffer, rows->stock.heap_slot,
						   &all_dead))
	{
		pgstat_count_heap_fetch(rows->stock.index);
		return true;
	}
	if (all_dead)
		window_note_dead(&rows->window, match);
	return false;
}

static void
store_index_tuple(const InnerRows *rows, const Match *match)
{
	IndexScanDesc scan = rows->window.scan;
	TupleTableSlot *slot = rows->stock.node->ss_ScanTupleSlot;

	ExecClearTuple(slot);
	index_deform_tuple(match->tuple != NULL ? match->tuple
											: rows->window.ops->tuple_of(scan, &match->entry),
					   scan->xs_itupdesc, slot->tts_values, slot->tts_isnull);
	ExecStoreVirtualTuple(slot);
}

/* Fills the scan's slot, unless the snapshot does not see the row. */
static inline bool
load_row(InnerRows *rows, const Match *match)
{
	pgstat_count_index_tuples(rows->stock.index, 1);
	if (!rows->stock.is_index_only)
		return fetch_from_heap(rows, match);
	if (!match->is_visible)
	{
		InstrCountTuples2(rows->stock.node, 1);
		if (!fetch_from_heap(rows, match))
			return false;
	}
	if (rows->wants_columns || match->needs_recheck)
		store_index_tuple(rows, match);
	return true;
}

static inline bool
passes_conditions(const InnerScan *stock, const Match *match)
{
	PlanState *node = &stock->node->ps;

	if (match->needs_recheck && !ExecQualAndReset(stock->recheck, node->ps_ExprContext))
		InstrCountFiltered2(node, 1);
	else if (!ExecQual(node->qual, node->ps_ExprContext))
		InstrCountFiltered1(node, 1);
	else
		return true;
	return false;
}

TupleTableSlot *
inner_rows_next(InnerRows *rows, uint32 outer_row)
{
	ScanState *node = rows->stock.node;
	ExprContext *context = node->ps.ps_ExprContext;

	while (find_match(rows, outer_row))
	{
		const Match *match = &rows->window.matches[rows->next++];

		CHECK_FOR_INTERRUPTS();
		if (!load_row(rows, match))
			continue;
		if (node->ps.qual == NULL && node->ps.ps_ProjInfo == NULL && !match->needs_recheck)
			return node->ss_ScanTupleSlot;
		ResetExprContext(context);
		context->ecxt_scantuple = node->ss_ScanTupleSlot;
		if (passes_conditions(&rows->stock, match))
			return node->ps.ps_ProjInfo != NULL ? ExecProject(node->ps.ps_ProjInfo)
												: node->ss_ScanTupleSlot;
	}
	return NULL;
}

uint32
inner_rows_count_visible(InnerRows *rows, uint32 *outer_row)
{
	const Window *window = &rows->window;
	uint32 unmatched = *outer_row; /* the first outer row that may yet give a joined row */
	uint32 count = 0;
	uint32 next;

	find_match(rows, *outer_row);
	for (next = rows->next; next < window->count; next++)
	{
		const Match *match = &window->matches[next];

		if (!match->is_visible || match->needs_recheck)
			break;
		count += match->outer_row >= unmatched;
		unmatched = match->outer_row + window->wants_first_only;
	}
	rows->next = next;
	*outer_row = Max(unmatched, next < window->count ? window->matches[next].outer_row
													 : window->complete_rows);
	pgstat_count_index_tuples(rows->stock.index, count);
	return count;
}
