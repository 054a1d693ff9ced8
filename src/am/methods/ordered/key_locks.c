/*
 * Takes and checks predicate locks on cells of keys; see key_locks.h.
 *
 * A key lies in 15 narrowed cells for each column, too many for every insert to look up.  So shared
 * memory notes the sizes that scans have used.  A scan notes the size, locks, and then reads.  An
 * insert adds its entry, and then reads the note.  Each side has an atomic operation in between, so
 * either the scan finds the entry or the insert finds the lock.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "storage/predicate.h"

#include "am/methods/ordered/key_locks.h"

#define PREFIX_BITS 64

/* Each size of cell is 16 times the last. */
#define SHIFT_STEP 4
#define SIZES_PER_COLUMN (PREFIX_BITS / SHIFT_STEP)

/* More would fit a stretch better, but 32 locks on one index become a lock on all of it. */
#define MOST_CELLS 4

static inline _Atomic uint64 *
sizes_in_use(Relation index)
{
	return &shared->cell_sizes[RelationGetRelid(index) % SHARED_COUNTERS];
}

static inline uint64
size_bit(int column, int shift)
{
	return UINT64CONST(1) << (column * SIZES_PER_COLUMN + shift / SHIFT_STEP) % 64;
}

static inline BlockNumber
cell_number(uint64 seed, int shift, uint64 cell)
{
	return mix_word(mix_word(seed + shift) + cell) % InvalidBlockNumber;
}

/* Without a prefix, a range of the column locks all its values. */
static inline bool
has_prefix(const Column *column)
{
	return column->kind < KIND_COLLATED_TEXT;
}

/* Rises in the index's order. */
static uint64
position_of(const Column *column, Operand operand, bool isnull)
{
	uint64 prefix;

	if (isnull)
		return column->nulls_first ? 0 : UINT64_MAX;
	prefix = kind_is_word(column->kind) ? operand : column_prefix(column, operand);
	return column->descending ? ~prefix : prefix;
}

static uint64
seed_with(uint64 seed, const Column *column, Operand operand, bool isnull)
{
	uint64 hash =
		isnull || kind_is_word(column->kind) ? operand : equality_hash(&column->equality, operand);

	return mix_word(mix_word(seed + 1) + (isnull ? GOLDEN_WORD : hash));
}

/* A value of another type than the column's may hash differently from its equal. */
static bool
are_one_value(TypedOperand a, TypedOperand b)
{
	if (a.type == NULL || b.type == NULL)
		return a.type == b.type;
	return a.type->versus_own == NULL && b.type->versus_own == NULL &&
		   operand_compare(a.type, a.operand, b.operand) == 0;
}

static uint64
position_of_end(const Column *column, const RangeEnd *end, int number, uint64 otherwise)
{
	if (number >= end->count)
		return otherwise;
	return position_of(column, end->values[number].operand, end->values[number].type == NULL);
}

static Cover
cover_of(const KeyLayout *layout, const RangeEnd *lower, const RangeEnd *upper)
{
	Cover cover = {0};
	const Column *column = layout->columns;
	uint64 first;
	uint64 last;

	for (; cover.column < Min(lower->count, upper->count) &&
		   are_one_value(lower->values[cover.column], upper->values[cover.column]);
		 cover.column++, column++)
		cover.seed = seed_with(cover.seed, column, lower->values[cover.column].operand,
							   lower->values[cover.column].type == NULL);
	if (cover.column == layout->key_count || !has_prefix(column))
		return cover;
	first = position_of_end(column, lower, cover.column, 0);
	last = Max(first, position_of_end(column, upper, cover.column, UINT64_MAX));
	for (int shift = SHIFT_STEP; shift < PREFIX_BITS; shift += SHIFT_STEP)
		if ((last >> shift) - (first >> shift) < MOST_CELLS)
			return (Cover){cover.seed, cover.column, shift, first >> shift, last >> shift};
	return cover;
}

bool
key_locks_take(IndexScanDesc scan, const KeyLayout *layout, const RangeEnd *lower,
			   const RangeEnd *upper, Cover *held)
{
	Relation index = scan->indexRelation;
	Cover cover = cover_of(layout, lower, upper);
	uint64 size = size_bit(cover.column, cover.shift);

	if (memcmp(&cover, held, sizeof(cover)) == 0)
		return false;
	*held = cover;
	if (cover.column == 0 && cover.shift == 0)
	{
		PredicateLockRelation(index, scan->xs_snapshot);
		return true;
	}
	if ((atomic_load(sizes_in_use(index)) & size) == 0)
		atomic_fetch_or(sizes_in_use(index), size);
	for (uint64 cell = cover.first; cell <= cover.last; cell++)
		PredicateLockPage(index, cell_number(cover.seed, cover.shift, cell), scan->xs_snapshot);
	return true;
}

/* A prepared transaction's locks outlast a restart, and the note of their sizes does not. */
void
key_locks_check(const Insertion *insertion)
{
	const KeyLayout *layout = insertion->handle->index.shape;
	Relation index = insertion->index;
	uint64 sizes = max_prepared_xacts > 0 ? UINT64_MAX : atomic_load(sizes_in_use(index));
	uint64 seed = 0;

	for (int number = 0; number < layout->key_count; number++)
	{
		const Column *column = &layout->columns[number];
		bool isnull = insertion->isnull[number];
		Datum value = insertion->values[number];
		Operand operand =
			!isnull && kind_is_word(column->kind) ? word_of(column->kind, value) : value;
		uint64 position = position_of(column, operand, isnull);

		for (int shift = SHIFT_STEP; has_prefix(column) && shift < PREFIX_BITS; shift += SHIFT_STEP)
			if (sizes & size_bit(number, shift))
				CheckForSerializableConflictIn(index, NULL,
											   cell_number(seed, shift, position >> shift));
		seed = seed_with(seed, column, operand, isnull);
		CheckForSerializableConflictIn(index, NULL, cell_number(seed, 0, 0));
	}
}
