/*
 * Fits lookup tables to the places at which buckets start.  A table skips the leading bits that
 * those places share, and takes as many of the next ones as it needs to tell them apart.
 */
#include "index/buckethash/tables.h"

/* At this many cells for each bucket, a table is 1.6% of the size of its buckets. */
#define MAX_CELLS_PER_BUCKET 16

/* The smallest block has room for this many in any case. */
#define SMALL_TABLE_CELLS 240

/*
 * A split may have to rewrite all of a table's cells, so a larger table becomes two levels.  The
 * upper has enough cells to make headway through keys of any distribution.
 */
#define MAX_TABLE_CELLS 16384
#define MIN_UPPER_CELLS 32

/* One bucket in so many may start inside a cell, and get a small table, if that saves cells. */
#define UNALIGNED_ONE_IN 32

/* Laying a table out anew takes time in proportion to its buckets: do it once for so many. */
#define BUCKETS_PER_CREDIT 16

typedef struct Layout
{
	Pool *pool;
	uint64_t tables;
} Layout;

static uint32_t
trailing_zeros(BhPlace place)
{
	return (uint32_t) (bh_tail(place) != 0 ? __builtin_ctzll(bh_tail(place))
										   : 64 + __builtin_ctzll(bh_key(place)));
}

/* The widest cells at whose starts nearly all these buckets start. */
static uint32_t
aligning_shift(const BhStart *starts, size_t count)
{
	size_t with_zeros[128] = {0};
	size_t unaligned = 0;
	uint32_t shift = 0;

	for (size_t i = 0; i < count; i++)
		with_zeros[trailing_zeros(starts[i].place)]++;
	while ((unaligned += with_zeros[shift]) <= count / UNALIGNED_ONE_IN)
		shift++;
	return shift;
}

static uint32_t
widen_to_fit(uint32_t shift, BhPlace spread, uint64_t cells)
{
	while (spread >> shift > cells)
		shift++;
	return shift;
}

static uint64_t
clamp(uint64_t value, uint64_t least, uint64_t most)
{
	return value < least ? least : value > most ? most : value;
}

static uint32_t
choose_shift(const BhStart *starts, size_t count)
{
	BhPlace spread = starts[count - 1].place - starts[0].place;
	uint64_t affordable = clamp(count * MAX_CELLS_PER_BUCKET, SMALL_TABLE_CELLS, UINT64_MAX);
	uint32_t shift = widen_to_fit(aligning_shift(starts, count), spread, affordable);
	uint64_t cells = (uint64_t) (spread >> shift);

	if (cells <= MAX_TABLE_CELLS)
		return shift;
	return widen_to_fit(shift, spread,
						clamp(cells / (MAX_TABLE_CELLS / 4), MIN_UPPER_CELLS, MAX_TABLE_CELLS));
}

/* For the buckets that start inside a range.  Its cells lead nowhere yet.  NULL after a failure. */
static BhTable *
new_table(Pool *pool, BhRange range, const BhStart *starts, size_t count, BhLink *link)
{
	uint32_t shift = choose_shift(starts, count);
	BhPlace origin = starts[0].place >> shift << shift;
	PoolOffset offset;
	BhTable *table;
	uint32_t cells;

	if (origin <= range.from)
		origin += (BhPlace) 1 << shift;
	cells = (uint32_t) ((starts[count - 1].place - origin) >> shift) + 2;
	if (pool_allocate(pool, bh_table_size(cells), &offset) != POOL_OK)
		return NULL;
	table = (BhTable *) (pool->base + offset);
	table->kind = BH_KIND_TABLE;
	table->count = cells;
	table->shift = shift;
	table->origin = origin;
	memset(table->cells, 0, cells * sizeof(BhLink));
	*link = bh_link(offset, true);
	return table;
}

static PoolStatus lay_out(Layout *layout, BhRange range, const BhStart *starts, size_t count,
						  BhLink *link);

static PoolStatus
fill_cells(Layout *layout, BhTable *table, BhRange range, const BhStart *starts, size_t count)
{
	const BhStart *last = &starts[count - 1];

	for (uint32_t cell = 0;; cell++)
	{
		uint32_t next_start = starts < last ? bh_cell_of(table, starts[1].place) : table->count;
		size_t inside = 0;
		BhLink link = 0;
		BhRange part;
		PoolStatus status;

		while (cell < next_start)
			atomic_store_explicit(&table->cells[cell++], starts->bucket, memory_order_relaxed);
		if (cell == table->count)
			return POOL_OK;
		part = bh_cell_range(table, range, cell);
		starts += starts[1].place == part.from;
		while (starts + inside < last && starts[inside + 1].place < part.to)
			inside++;
		status = lay_out(layout, part, starts, inside + 1, &link);
		atomic_init(&table->cells[cell], link);
		POOL_TRY(status);
		starts += inside;
	}
}

static PoolStatus
lay_out(Layout *layout, BhRange range, const BhStart *starts, size_t count, BhLink *link)
{
	uint64_t tables_before;
	BhTable *table;

	if (count == 1)
	{
		*link = starts->bucket;
		return POOL_OK;
	}
	table = new_table(layout->pool, range, starts + 1, count - 1, link);
	if (table == NULL)
		return pool_failure(layout->pool);
	tables_before = ++layout->tables;
	POOL_TRY(fill_cells(layout, table, range, starts, count));
	table->credit = (uint32_t) (count / BUCKETS_PER_CREDIT + (layout->tables - tables_before) / 2);
	return POOL_OK;
}

PoolStatus
bh_tables_lay_out(Pool *pool, BhRange range, const BhStart *starts, size_t count, BhLink *top)
{
	*top = 0;
	return lay_out(&(Layout){.pool = pool}, range, starts, count, top);
}
