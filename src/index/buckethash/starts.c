/*
 * Reads the starts of buckets from the lookup tables, or from the list.  See starts.h.
 */
#include "index/buckethash/starts.h"

typedef struct Walk
{
	const BhSource *source;
	BhRange range;
	BhStartVisitor visit;
	void *context;
	bool has_begun;
	BhStart last;
} Walk;

/* Shows the extra start if it lies between the last start and a place. */
static PoolStatus
show_extra_before(const Walk *walk, BhPlace place)
{
	BhPlace extra = walk->source->extra;

	if (!walk->has_begun || extra <= walk->last.place || extra >= place)
		return POOL_OK;
	return walk->visit(walk->context, (BhStart){extra, walk->last.bucket});
}

static bool
is_last_bucket(const Walk *walk, BhLink link)
{
	return walk->has_begun && link == walk->last.bucket;
}

static PoolStatus
show(Walk *walk, BhPlace place, BhLink bucket)
{
	POOL_TRY(show_extra_before(walk, place));
	walk->last = (BhStart){walk->has_begun ? place : walk->range.from, bucket};
	walk->has_begun = true;
	return walk->visit(walk->context, walk->last);
}

static PoolStatus
walk_list(Walk *walk)
{
	Pool *pool = walk->source->pool;
	BhView view = bh_view_before_first(pool);

	if (walk->source->hint != 0)
		view.next = walk->source->hint;
	do
	{
		BhPlace start = view.end;

		POOL_TRY(bh_view_next(pool, &view));
		if (view.end > walk->range.from)
			POOL_TRY(show(walk, start, view.link));
	} while (view.end < walk->range.to);
	return POOL_OK;
}

static PoolStatus
walk_tables(Walk *walk, const BhCell *cell)
{
	const BhSource *source = walk->source;
	BhTable *table;
	uint32_t last;

	if (!bh_is_table(cell->link))
		return show(walk, cell->range.from, cell->link);
	table = bh_open_table(source->pool, cell);
	if (table == NULL)
		return pool_failure(source->pool);
	if (source->marks != NULL)
		POOL_TRY(marks_add(source->marks, bh_offset(cell->link), bh_table_size(table->count)));
	last = bh_cell_of(table, walk->range.to - 1);
	for (uint32_t i = bh_cell_of(table, walk->range.from); i <= last; i++)
	{
		BhCell inner;

		if (is_last_bucket(walk, table->cells[i]))
			continue;
		inner = bh_inner_cell(table, cell, i);
		POOL_TRY(walk_tables(walk, &inner));
	}
	return POOL_OK;
}

PoolStatus
bh_visit_starts(const BhSource *source, BhRange range, BhStartVisitor visit, void *context)
{
	Walk walk = {.source = source, .range = range, .visit = visit, .context = context};
	bool has_tables = source->cell.stored != NULL || source->cell.link != 0;

	POOL_TRY(has_tables ? walk_tables(&walk, &source->cell) : walk_list(&walk));
	return show_extra_before(&walk, range.to);
}
