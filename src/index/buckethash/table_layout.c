/*
 * Fits lookup tables to the places at which buckets start.  A table skips the leading bits that
 * those places share, and takes as many of the next ones as it needs to tell them apart.
 */
#include "index/buckethash/starts.h"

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

/*
 * The array of starts grows to 768 kB, which is within the least maintenance_work_mem, and enough
 * for 128 MB of buckets.  A longer range is divided without an array, by reading its starts again.
 */
#define FIRST_CAPACITY 64
#define CAPACITY_GROWTH 8
#define MAX_CAPACITY 32768

typedef struct Layout
{
	BhSource *source;
	uint64_t tables;

	/* The range in hand: the bucket that it begins in, and those that start inside it. */
	BhStart *starts;
	size_t count; /* may exceed MAX_CAPACITY, and then the array lacks the later ones */
	size_t capacity;
} Layout;

/* All that a table's shape depends on, about the buckets that start inside its range. */
typedef struct Survey
{
	size_t count;
	BhPlace first;
	BhPlace last;
	uint32_t with_zeros[128]; /* how many of the places end in so many zero bits */
} Survey;

static uint32_t
trailing_zeros(BhPlace place)
{
	return (uint32_t) (bh_tail(place) != 0 ? __builtin_ctzll(bh_tail(place))
										   : 64 + __builtin_ctzll(bh_key(place)));
}

static void
survey_add(Survey *survey, BhPlace place)
{
	if (survey->count++ == 0)
		survey->first = place;
	survey->last = place;
	survey->with_zeros[trailing_zeros(place)]++;
}

/* The widest cells at whose starts nearly all these buckets start. */
static uint32_t
aligning_shift(const Survey *survey)
{
	size_t unaligned = 0;
	uint32_t shift = 0;

	while ((unaligned += survey->with_zeros[shift]) <= survey->count / UNALIGNED_ONE_IN)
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
choose_shift(const Survey *survey)
{
	BhPlace spread = survey->last - survey->first;
	uint64_t affordable =
		clamp(survey->count * MAX_CELLS_PER_BUCKET, SMALL_TABLE_CELLS, UINT64_MAX);
	uint32_t shift = widen_to_fit(aligning_shift(survey), spread, affordable);
	uint64_t cells = (uint64_t) (spread >> shift);

	if (cells <= MAX_TABLE_CELLS)
		return shift;
	return widen_to_fit(shift, spread,
						clamp(cells / (MAX_TABLE_CELLS / 4), MIN_UPPER_CELLS, MAX_TABLE_CELLS));
}

/* Its cells lead nowhere yet.  NULL after a failure. */
static BhTable *
new_table(Layout *layout, BhRange range, const Survey *survey, BhLink *link)
{
	Pool *pool = layout->source->pool;
	uint32_t shift = choose_shift(survey);
	BhPlace origin = survey->first >> shift << shift;
	PoolOffset offset;
	BhTable *table;
	uint32_t cells;

	if (origin <= range.from)
		origin += (BhPlace) 1 << shift;
	cells = (uint32_t) ((survey->last - origin) >> shift) + 2;
	if (pool_allocate_for(pool, BLOCK_REPLACES, bh_table_size(cells), &offset) != POOL_OK)
		return NULL;
	table = (BhTable *) (pool->base + offset);
	table->kind = BH_KIND_TABLE;
	table->count = cells;
	table->shift = shift;
	table->origin = origin;
	memset(table->cells, 0, cells * sizeof(BhLink));
	*link = bh_link(offset, true);
	layout->tables++;
	return table;
}

static uint32_t
credit_for(size_t buckets, uint64_t tables_below)
{
	return (uint32_t) (buckets / BUCKETS_PER_CREDIT + tables_below / 2);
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
	Survey survey;

	if (count == 1)
	{
		*link = starts->bucket;
		return POOL_OK;
	}
	memset(&survey, 0, sizeof(survey));
	for (size_t i = 1; i < count; i++)
		survey_add(&survey, starts[i].place);
	table = new_table(layout, range, &survey, link);
	if (table == NULL)
		return pool_failure(layout->source->pool);
	tables_before = layout->tables;
	POOL_TRY(fill_cells(layout, table, range, starts, count));
	table->credit = credit_for(count, layout->tables - tables_before);
	return POOL_OK;
}

typedef struct Gathering
{
	Layout *layout;
	Survey survey;
} Gathering;

static PoolStatus
gather_start(void *context, BhStart start)
{
	Gathering *gathering = context;
	Layout *layout = gathering->layout;

	/* This happens only in the first and widest range, so a longjmp from here loses no table. */
	if (layout->count == layout->capacity && layout->capacity < MAX_CAPACITY)
	{
		const PoolHost *host = layout->source->pool->host;
		BhStart *grown = host->allocate((layout->capacity *= CAPACITY_GROWTH) * sizeof(BhStart));

		memcpy(grown, layout->starts, layout->count * sizeof(BhStart));
		host->release(layout->starts);
		layout->starts = grown;
	}
	if (layout->count < layout->capacity)
		layout->starts[layout->count] = start;
	if (layout->count++ > 0)
		survey_add(&gathering->survey, start.place);
	return POOL_OK;
}

/* Gives the same tables as lay_out() would from an array of all the starts. */
static PoolStatus
lay_out_from_source(Layout *layout, BhRange range, BhLink *link)
{
	Gathering gathering = {.layout = layout};
	uint64_t tables_before;
	BhTable *table;

	layout->count = 0;
	POOL_TRY(bh_visit_starts(layout->source, range, gather_start, &gathering));
	if (layout->count <= layout->capacity)
	{
		layout->source->hint = layout->starts[layout->count - 1].bucket;
		return lay_out(layout, range, layout->starts, layout->count, link);
	}
	table = new_table(layout, range, &gathering.survey, link);
	if (table == NULL)
		return pool_failure(layout->source->pool);
	tables_before = layout->tables;
	for (uint32_t cell = 0; cell < table->count; cell++)
	{
		BhLink inner = 0;
		PoolStatus status = lay_out_from_source(layout, bh_cell_range(table, range, cell), &inner);

		atomic_init(&table->cells[cell], inner);
		POOL_TRY(status);
	}
	table->credit = credit_for(gathering.survey.count + 1, layout->tables - tables_before);
	return POOL_OK;
}

PoolStatus
bh_tables_lay_out(BhSource *source, BhLink *top)
{
	const PoolHost *host = source->pool->host;
	Layout layout = {.source = source,
					 .starts = host->allocate(FIRST_CAPACITY * sizeof(BhStart)),
					 .capacity = FIRST_CAPACITY};
	PoolStatus status;

	*top = 0;
	status = lay_out_from_source(&layout, source->cell.range, top);
	host->release(layout.starts);
	return status;
}
