/*
 * Keeps the lookup tables in step with the list.  Every bucket starts where a cell does, so the
 * tables can be laid out anew from what they say themselves, without a visit to any bucket.
 */
#include "index/buckethash/starts.h"

/* No table fits in two cells, so a walk meets none twice. */
BhTable *
bh_open_table(Pool *pool, const BhCell *cell)
{
	BhTable *table = bh_table_at(pool, cell->link, cell->depth);

	if (table == NULL || (table->origin > cell->range.from && table->origin < cell->range.to &&
						  bh_cell_of(table, cell->range.to - 1) == table->count - 1))
		return table;
	bh_damaged(pool, cell->link, "is a lookup table for other keys");
	return NULL;
}

static PoolStatus
free_tables(Pool *pool, const BhCell *cell)
{
	BhTable *table;

	if (!bh_is_table(cell->link))
		return POOL_OK;
	table = bh_open_table(pool, cell);
	if (table == NULL)
		return pool_failure(pool);
	for (uint32_t i = 0; i < table->count; i++)
	{
		BhCell inner;

		if (!bh_is_table(table->cells[i]))
			continue;
		inner = bh_inner_cell(table, cell, i);
		POOL_TRY(free_tables(pool, &inner));
	}
	return pool_free(pool, bh_offset(cell->link), bh_table_size(table->count));
}

/* Lays out all that is under a cell anew, such that a cell starts at a place in it. */
static PoolStatus
renew_cell(Pool *pool, const BhCell *cell, BhPlace place)
{
	BhSource source = {.pool = pool, .cell = *cell, .extra = place};
	BhCell fresh = *cell;
	PoolStatus status = bh_tables_lay_out(&source, &fresh.link);

	if (status != POOL_OK)
	{
		POOL_TRY(free_tables(pool, &fresh));
		return status;
	}

	/* This commits for readers only: recovery drops the tables, old or new. */
	if (cell->stored == NULL)
		pool_commit_root(pool, BH_LOOKUP, fresh.link);
	else
		atomic_store_explicit(cell->stored, fresh.link, memory_order_release);
	return free_tables(pool, cell);
}

/* If "spends" is set, takes a credit from each table on the way, and stops at one that has none. */
static PoolStatus
find_cell(Pool *pool, BhPlace place, bool spends, BhCell *cell)
{
	for (*cell = bh_top_cell(pool); bh_is_table(cell->link);)
	{
		BhTable *table = bh_open_table(pool, cell);

		if (table == NULL)
			return pool_failure(pool);
		if (spends && table->credit == 0)
			break;
		if (spends)
			table->credit--;
		*cell = bh_inner_cell(table, cell, bh_cell_of(table, place));
	}
	return POOL_OK;
}

PoolStatus
bh_tables_divide(Pool *pool, BhPlace place)
{
	BhCell innermost;
	BhCell spent;
	PoolStatus status;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	POOL_TRY(find_cell(pool, place, false, &innermost));
	if (innermost.link == 0 && innermost.stored == NULL)
		return POOL_OK; /* there are no tables until tidy() makes them */
	if (innermost.range.from == place)
		return POOL_OK;
	if (innermost.depth > BH_MAX_DEPTH / 2)
	{
		BhCell top = bh_top_cell(pool);

		return renew_cell(pool, &top, place);
	}
	POOL_TRY(find_cell(pool, place, true, &spent));
	status = renew_cell(pool, &spent, place);

	/* A full pool may have no block for a large table, and still one for a table of two cells. */
	if (status == POOL_SYSTEM_ERROR && spent.stored != innermost.stored)
		return renew_cell(pool, &innermost, place);
	return status;
}

PoolStatus
bh_tables_remake(Pool *pool)
{
	BhCell top = bh_top_cell(pool);

	return renew_cell(pool, &top, 0);
}

static PoolStatus
assign_cells(Pool *pool, const BhCell *cell, BhRange range, BhLink bucket)
{
	BhTable *table = bh_open_table(pool, cell);
	uint32_t last;

	if (table == NULL)
		return pool_failure(pool);
	last = bh_cell_of(table, range.to - 1);
	for (uint32_t i = bh_cell_of(table, range.from); i <= last; i++)
	{
		BhCell inner;

		if (!bh_is_table(table->cells[i]))
		{
			atomic_store_explicit(&table->cells[i], bucket, memory_order_release);
			continue;
		}
		inner = bh_inner_cell(table, cell, i);
		POOL_TRY(assign_cells(pool, &inner, range, bucket));
	}
	return POOL_OK;
}

PoolStatus
bh_tables_assign(Pool *pool, BhRange range, BhLink bucket)
{
	BhCell top = bh_top_cell(pool);

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	return bh_is_table(top.link) ? assign_cells(pool, &top, range, bucket) : POOL_OK;
}

/* A walk along the list that keeps step with one over the tables. */
typedef struct Comparison
{
	Pool *pool;
	BhView passed; /* its end and its link to the next are those of the start that is due */
} Comparison;

static PoolStatus
misplaced(const Comparison *comparison)
{
	return bh_damaged(comparison->pool, comparison->passed.next,
					  "is a bucket that the lookup tables misplace");
}

static PoolStatus
compare_with_list(void *context, BhStart start)
{
	Comparison *comparison = context;
	BhView *passed = &comparison->passed;

	if (passed->next == 0)
		return bh_damaged(comparison->pool, start.bucket,
						  "is in the lookup tables, but not in the list of buckets");
	if (start.place != passed->end || start.bucket != passed->next)
		return misplaced(comparison);
	return bh_view_next(comparison->pool, passed);
}

PoolStatus
bh_tables_verify(Pool *pool, PoolMarks *marks)
{
	BhSource tables = {.pool = pool, .cell = bh_top_cell(pool), .marks = marks};
	Comparison comparison = {pool, bh_view_before_first(pool)};

	if (tables.cell.link == 0)
		return POOL_OK;
	POOL_TRY(bh_visit_starts(&tables, BH_EVERYTHING, compare_with_list, &comparison));
	return comparison.passed.next == 0 ? POOL_OK : misplaced(&comparison);
}
