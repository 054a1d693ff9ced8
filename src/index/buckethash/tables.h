/*
 * The lookup tables, which lead from a place to its bucket.  They say nothing that the list of
 * buckets does not, so they are never flushed.  They change only under the structure lock.
 */
#ifndef PMACCEL_BUCKETHASH_TABLES_H
#define PMACCEL_BUCKETHASH_TABLES_H

#include "index/buckethash/bucket.h"

/*
 * Divides the range of the cell that leads to it.  Cell 1 starts at the origin, and each further
 * one 2^shift places later.  The first and the last cell take in the rest of the range.
 */
typedef struct BhTable
{
	PoolBlock block;
	uint32_t kind;
	uint32_t count;
	uint32_t shift;
	uint32_t credit; /* how many more buckets may start inside a cell before it is laid out anew */
	BhPlace origin;
	_Atomic BhLink cells[];
} BhTable;

STORED_SIZE(BhTable, 40);

/* Far deeper than tables get.  It stops a search that damage has led into a cycle. */
#define BH_MAX_DEPTH 128

static inline uint64_t
bh_table_size(uint32_t cells)
{
	return sizeof(BhTable) + (uint64_t) cells * sizeof(BhLink);
}

/* NULL after a failure. */
static inline BhTable *
bh_table_at(Pool *pool, BhLink link, int depth)
{
	const BhTable *table = pool_at(pool, bh_offset(link), sizeof(BhTable));

	if (table == NULL)
		return NULL;
	if (LIKELY(table->kind == BH_KIND_TABLE && table->count >= 2 && table->shift < 128 &&
			   depth < BH_MAX_DEPTH))
		return pool_at(pool, bh_offset(link), bh_table_size(table->count));
	bh_damaged(pool, link, "is no lookup table");
	return NULL;
}

static inline uint32_t
bh_cell_of(const BhTable *table, BhPlace place)
{
	BhPlace steps = (place - table->origin) >> table->shift;

	if (place < table->origin)
		return 0;
	return steps < table->count - 2 ? (uint32_t) steps + 1 : table->count - 1;
}

static inline BhRange
bh_cell_range(const BhTable *table, BhRange whole, uint32_t cell)
{
	return (BhRange){
		cell == 0 ? whole.from : table->origin + ((BhPlace) (cell - 1) << table->shift),
		cell == table->count - 1 ? whole.to : table->origin + ((BhPlace) cell << table->shift)};
}

/*
 * The paper's Algorithm 1: points a view at the bucket of a place.  During a split or a merge, or
 * while there are no tables, it may be an earlier bucket, from which the list leads there.
 */
static ALWAYS_INLINE PoolStatus
bh_look_up(Pool *pool, BhPlace place, BhView *view)
{
	BhLink link = (BhLink) pool_root(pool, BH_LOOKUP);

	if (UNLIKELY(link == 0))
		link = (BhLink) pool_root(pool, BH_FIRST_BUCKET);
	for (int depth = 0; bh_is_table(link); depth++)
	{
		const BhTable *table = bh_table_at(pool, link, depth);

		if (table == NULL)
			return pool_failure(pool);
		link = atomic_load_explicit(&table->cells[bh_cell_of(table, place)], memory_order_acquire);
	}
	return bh_view_begin(pool, link, view);
}

/* A link to a table or a bucket, where it is stored, and the places that it stands for. */
typedef struct BhCell
{
	_Atomic BhLink *stored; /* NULL for the pool's root */
	BhLink link;
	BhRange range;
	int depth;
} BhCell;

static inline BhCell
bh_top_cell(const Pool *pool)
{
	return (BhCell){NULL, (BhLink) pool_root(pool, BH_LOOKUP), BH_EVERYTHING, 0};
}

static inline BhCell
bh_inner_cell(BhTable *table, const BhCell *outer, uint32_t number)
{
	return (BhCell){&table->cells[number], table->cells[number],
					bh_cell_range(table, outer->range, number), outer->depth + 1};
}

/* The table that a cell leads to, or NULL after a failure. */
extern BhTable *bh_open_table(Pool *pool, const BhCell *cell);

/* Makes a cell start at a place, so that a bucket can.  Nothing else about a split can fail. */
extern PoolStatus bh_tables_divide(Pool *pool, BhPlace place);

/*
 * Points the cells of a range at a bucket.  Cells must start at both ends of the range.  This must
 * not stop halfway, so call pool_map_growth() first, under the same structure lock.
 */
extern PoolStatus bh_tables_assign(Pool *pool, BhRange range, BhLink bucket);

/* Replaces the tables by ones that suit today's buckets, or makes them if there are none. */
extern PoolStatus bh_tables_remake(Pool *pool);

/* Marks the tables, and checks that they agree with the list. */
extern PoolStatus bh_tables_verify(Pool *pool, PoolMarks *marks);

#endif
