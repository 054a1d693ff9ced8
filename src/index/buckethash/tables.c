/*
 * Keeps the lookup tables in step with the list.  Every bucket starts where a cell does, so the
 * tables can be laid out anew from what they say themselves, without a visit to any bucket.
 */
#include "index/buckethash/tables.h"

#define FIRST_CAPACITY 64

typedef struct Starts
{
	Pool *pool;
	BhStart *items;
	size_t count;
	size_t capacity;
} Starts;

/* A link to a table or a bucket, where it is stored, and the places that it stands for. */
typedef struct Cell
{
	_Atomic BhLink *stored; /* NULL for the pool's root */
	BhLink link;
	BhRange range;
	int depth;
} Cell;

static Cell
top_cell(const Pool *pool)
{
	return (Cell){NULL, (BhLink) pool_root(pool, BH_LOOKUP), BH_EVERYTHING, 0};
}

static Cell
inner_cell(BhTable *table, const Cell *outer, uint32_t number)
{
	return (Cell){&table->cells[number], table->cells[number],
				  bh_cell_range(table, outer->range, number), outer->depth + 1};
}

/* No table fits in two cells, so a walk meets none twice.  NULL after a failure. */
static BhTable *
open_table(Pool *pool, const Cell *cell)
{
	BhTable *table = bh_table_at(pool, cell->link, cell->depth);

	if (table == NULL || (table->origin > cell->range.from && table->origin < cell->range.to &&
						  bh_cell_of(table, cell->range.to - 1) == table->count - 1))
		return table;
	bh_damaged(pool, cell->link, "is a lookup table for other keys");
	return NULL;
}

static Starts
starts_begin(Pool *pool)
{
	return (Starts){pool, pool->host->allocate(FIRST_CAPACITY * sizeof(BhStart)), 0,
					FIRST_CAPACITY};
}

static void
starts_append(Starts *starts, BhPlace place, BhLink bucket)
{
	if (starts->count == starts->capacity)
	{
		const PoolHost *host = starts->pool->host;
		BhStart *grown = host->allocate((starts->capacity *= 2) * sizeof(BhStart));

		memcpy(grown, starts->items, starts->count * sizeof(BhStart));
		host->release(starts->items);
		starts->items = grown;
	}
	starts->items[starts->count++] = (BhStart){place, bucket};
}

/* Divides the bucket of a place in two parts, which both lead to it. */
static void
starts_divide(Starts *starts, BhPlace place)
{
	size_t at = starts->count;

	starts_append(starts, place, 0);
	for (; starts->items[at - 1].place > place; at--)
		starts->items[at] = starts->items[at - 1];
	starts->items[at] = (BhStart){place, starts->items[at - 1].bucket};
	if (starts->items[at - 1].place == place)
		memmove(&starts->items[at], &starts->items[at + 1],
				(--starts->count - at) * sizeof(BhStart));
}

static PoolStatus
starts_from_list(Starts *starts)
{
	BhView view = {.next = (BhLink) pool_root(starts->pool, BH_FIRST_BUCKET)};

	do
	{
		starts_append(starts, view.end, view.next);
		if (bh_is_table(view.next))
			return bh_damaged(starts->pool, view.next, "is no bucket");
		POOL_TRY(bh_view_begin(starts->pool, view.next, &view));
		POOL_TRY(bh_view_read(starts->pool, &view, view.end));
	} while (view.next != 0);
	return POOL_OK;
}

/* Marks the tables on its way, unless "marks" is NULL. */
static PoolStatus
starts_from_tables(Starts *starts, const Cell *cell, PoolMarks *marks)
{
	BhTable *table;

	if (!bh_is_table(cell->link))
	{
		if (starts->count == 0 || starts->items[starts->count - 1].bucket != cell->link)
			starts_append(starts, cell->range.from, cell->link);
		return POOL_OK;
	}
	table = open_table(starts->pool, cell);
	if (table == NULL)
		return pool_failure(starts->pool);
	if (marks != NULL)
		POOL_TRY(marks_add(marks, bh_offset(cell->link), bh_table_size(table->count)));
	for (uint32_t i = 0; i < table->count; i++)
	{
		Cell inner;

		if (i > 0 && table->cells[i] == starts->items[starts->count - 1].bucket)
			continue;
		inner = inner_cell(table, cell, i);
		POOL_TRY(starts_from_tables(starts, &inner, marks));
	}
	return POOL_OK;
}

static PoolStatus
free_tables(Pool *pool, const Cell *cell)
{
	BhTable *table;

	if (!bh_is_table(cell->link))
		return POOL_OK;
	table = open_table(pool, cell);
	if (table == NULL)
		return pool_failure(pool);
	for (uint32_t i = 0; i < table->count; i++)
	{
		Cell inner;

		if (!bh_is_table(table->cells[i]))
			continue;
		inner = inner_cell(table, cell, i);
		POOL_TRY(free_tables(pool, &inner));
	}
	return pool_free(pool, bh_offset(cell->link), bh_table_size(table->count));
}

static PoolStatus
replace_tables(Pool *pool, const Cell *cell, const Starts *starts)
{
	Cell fresh = *cell;
	PoolStatus status =
		bh_tables_lay_out(pool, cell->range, starts->items, starts->count, &fresh.link);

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

/* Lays out all that is under a cell anew, such that a cell starts at a place in it. */
static PoolStatus
renew_cell(Pool *pool, const Cell *cell, BhPlace place)
{
	Starts starts = starts_begin(pool);
	PoolStatus status = cell->stored == NULL && cell->link == 0
							? starts_from_list(&starts)
							: starts_from_tables(&starts, cell, NULL);

	if (status == POOL_OK)
	{
		starts_divide(&starts, place);
		status = replace_tables(pool, cell, &starts);
	}
	pool->host->release(starts.items);
	return status;
}

/* If "spends" is set, takes a credit from each table on the way, and stops at one that has none. */
static PoolStatus
find_cell(Pool *pool, BhPlace place, bool spends, Cell *cell)
{
	for (*cell = top_cell(pool); bh_is_table(cell->link);)
	{
		BhTable *table = open_table(pool, cell);

		if (table == NULL)
			return pool_failure(pool);
		if (spends && table->credit == 0)
			break;
		if (spends)
			table->credit--;
		*cell = inner_cell(table, cell, bh_cell_of(table, place));
	}
	return POOL_OK;
}

PoolStatus
bh_tables_divide(Pool *pool, BhPlace place)
{
	Cell cell;

	POOL_TRY(find_cell(pool, place, false, &cell));
	if (cell.range.from == place)
		return POOL_OK;
	if (cell.depth > BH_MAX_DEPTH / 2)
		cell = top_cell(pool);
	else
		POOL_TRY(find_cell(pool, place, true, &cell));
	return renew_cell(pool, &cell, place);
}

PoolStatus
bh_tables_remake(Pool *pool)
{
	Cell top = top_cell(pool);

	return renew_cell(pool, &top, 0);
}

static PoolStatus
assign_cells(Pool *pool, const Cell *cell, BhRange range, BhLink bucket)
{
	BhTable *table = open_table(pool, cell);
	uint32_t last;

	if (table == NULL)
		return pool_failure(pool);
	last = bh_cell_of(table, range.to - 1);
	for (uint32_t i = bh_cell_of(table, range.from); i <= last; i++)
	{
		Cell inner;

		if (!bh_is_table(table->cells[i]))
		{
			atomic_store_explicit(&table->cells[i], bucket, memory_order_release);
			continue;
		}
		inner = inner_cell(table, cell, i);
		POOL_TRY(assign_cells(pool, &inner, range, bucket));
	}
	return POOL_OK;
}

PoolStatus
bh_tables_assign(Pool *pool, BhRange range, BhLink bucket)
{
	Cell top = top_cell(pool);

	return bh_is_table(top.link) ? assign_cells(pool, &top, range, bucket) : POOL_OK;
}

static PoolStatus
compare_with_list(Starts *tabled, Starts *listed, PoolMarks *marks)
{
	Cell top = top_cell(tabled->pool);

	if (top.link == 0)
		return POOL_OK;
	POOL_TRY(starts_from_tables(tabled, &top, marks));
	POOL_TRY(starts_from_list(listed));
	for (size_t i = 0; i < listed->count; i++)
		if (i == tabled->count || tabled->items[i].place != listed->items[i].place ||
			tabled->items[i].bucket != listed->items[i].bucket)
			return bh_damaged(tabled->pool, listed->items[i].bucket,
							  "is a bucket that the lookup tables misplace");
	if (tabled->count > listed->count)
		return bh_damaged(tabled->pool, tabled->items[listed->count].bucket,
						  "is in the lookup tables, but not in the list of buckets");
	return POOL_OK;
}

PoolStatus
bh_tables_verify(Pool *pool, PoolMarks *marks)
{
	Starts tabled = starts_begin(pool);
	Starts listed = starts_begin(pool);
	PoolStatus status = compare_with_list(&tabled, &listed, marks);

	pool->host->release(tabled.items);
	pool->host->release(listed.items);
	return status;
}
