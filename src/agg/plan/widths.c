/*
 * Compares the width of the fast grouper's records with that of the rows, which are what a stock
 * plan spills.  path.c and displaced.c ask, so that the node needs little more temporary space.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "agg/plan/path.h"
#include "agg/states/state.h"

/* This allows six aggregates over one bigint column and its key, or nine over an integer. */
#define MOST_BYTES_PER_ROW_BYTE 1.5

/* The longest usual text whose minimum or maximum is kept in records. */
#define MOST_TEXT_BYTES 128
/* Once they are bit-packed: a hash, and a numeric of everyday size. */
#define HASH_BYTES 5
#define DECIMAL_BYTES 4

/* The groups of a grouping set are reckoned as if there were this many times their estimate. */
#define ESTIMATE_MARGIN 10

int
width_of(PlannerInfo *root, List *expressions)
{
	PathTarget *target = create_empty_pathtarget();
	ListCell *cell;

	/* Only a plain column has statistics, so look through the relabeling of a varchar. */
	foreach(cell, expressions)
	{
		Expr *expression = lfirst(cell);

		add_column_to_pathtarget(
			target, IsA(expression, RelabelType) ? ((RelabelType *) expression)->arg : expression,
			0);
	}
	return set_pathtarget_cost_width(root, target)->width;
}

static double
row_bytes(const Grouping *grouping)
{
	return MAXALIGN(SizeofMinimalTupleHeader) + grouping->input->pathtarget->width;
}

/* Once it is bit-packed, the state of a single row takes about as much as its argument. */
static int
packed_state_bytes(PlannerInfo *root, const Aggref *aggref)
{
	StateKind kind = fast_path(aggref, STAGE_WHOLE).kind;

	if (kind == STATE_COUNT)
		return 1;
	if (state_takes_decimals(kind))
		return DECIMAL_BYTES * (kind == STATE_DECIMAL_MOMENTS ? 3 : 1);
	if (aggref->aggtype == NUMERICOID && state_is_long(kind))
		return 2 * DECIMAL_BYTES;
	return width_of(root, list_make1(first_argument(aggref)));
}

/* Aggregates with the same aggtransno share their state. */
static int
packed_states_bytes(PlannerInfo *root, const Grouping *grouping)
{
	Bitmapset *counted = NULL;
	int bytes = 0;
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		Aggref *aggref = lfirst(cell);

		if (!bms_is_member(aggref->aggtransno, counted))
			bytes += packed_state_bytes(root, aggref);
		counted = bms_add_member(counted, aggref->aggtransno);
	}
	return bytes;
}

/*
 * A text that is computed may be far longer than the columns that it is made of.  And where texts
 * are long, HashAggregate lets the states that it has admitted grow, while a tree would spill them.
 */
static bool
may_be_long_text(PlannerInfo *root, const Aggref *aggref)
{
	Node *argument = strip_implicit_coercions((Node *) first_argument(aggref));

	return aggref->aggtype == TEXTOID &&
		   (!IsA(argument, Var) || width_of(root, list_make1(argument)) > MOST_TEXT_BYTES);
}

/*
 * A fast path puts a state in each record, whereas a stock plan spills only the row.  So dozens of
 * aggregates over one column, as in a pivot table, would need many times the temporary space.  Such
 * a query does without the fast paths, and its records then hold the columns.  Without keys there
 * is only one record, however wide.
 */
bool
should_use_fast_paths(PlannerInfo *root, const Grouping *grouping)
{
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		StateKind kind = fast_path(lfirst(cell), grouping->stage).kind;

		if (kind == STATE_NONE || (state_is_long(kind) && may_be_long_text(root, lfirst(cell))))
			return false;
	}
	return grouping->keys == NIL ||
		   packed_states_bytes(root, grouping) <= MOST_BYTES_PER_ROW_BYTE * row_bytes(grouping);
}

static bool
have_same_side(const Aggref *a, const Aggref *b)
{
	return equal(a->args, b->args) && equal(a->aggfilter, b->aggfilter) &&
		   equal(a->aggorder, b->aggorder);
}

List *
find_sides(const Grouping *grouping)
{
	List *sides = NIL;
	ListCell *cell;
	ListCell *side;

	foreach(cell, grouping->aggregates)
	{
		bool is_new = fast_path(lfirst(cell), grouping->stage).source != SOURCE_ROWS;

		foreach(side, sides)
			is_new &= !have_same_side(lfirst(side), lfirst(cell));
		if (is_new)
			sides = lappend(sides, lfirst(cell));
	}
	return sides;
}

/* The bytes for each row that records with these keys take, if they are merged. */
static double
merged_bytes(PlannerInfo *root, List *keys, int state_bytes, double rows)
{
	double groups = estimate_num_groups(root, keys, rows, NULL, NULL);

	return Min(groups * ESTIMATE_MARGIN / rows, 1) *
		   (HASH_BYTES + width_of(root, keys) + state_bytes);
}

/*
 * A row makes a record in each grouping set, and one more for each Side, whereas a stock plan may
 * sort it just once.  HashAggregate spills it once for each set.
 */
bool
copies_fit_displaced(PlannerInfo *root, const Grouping *grouping)
{
	List *sides = find_sides(grouping);
	int sets = list_length(grouping->sets);
	double rows = grouping->input->rows;
	double bytes = 0;
	ListCell *set;
	ListCell *side;

	if (sides == NIL && (sets == 1 || grouping->displaced == DISPLACED_HASH))
		return true;
	foreach(set, grouping->sets)
	{
		List *keys = keys_of_set(grouping->keys, lfirst(set));

		bytes += merged_bytes(root, keys, packed_states_bytes(root, grouping), rows);
		foreach(side, sides)
		{
			List *with_value = lappend(list_copy(keys), first_argument(lfirst(side)));

			bytes += lfirst_node(Aggref, side)->aggdistinct != NIL
						 ? merged_bytes(root, with_value, 0, rows)
						 : width_of(root, with_value);
		}
	}

	/* The stock plan sorts each group's values again, for each such aggregate. */
	return bytes <= MOST_BYTES_PER_ROW_BYTE * row_bytes(grouping) ||
		   (grouping->keys == NIL && sets == 1);
}
