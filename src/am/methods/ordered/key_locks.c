/*
 * Takes and checks predicate locks on cells of keys; see key_locks.h.
 *
 * A key lies in 15 narrowed cells for each column, too many for every insert to look up.  So shared
 * memory notes the sizes that scans have used, as it does the reach of the ends.  A scan notes the
 * size, locks, and then reads.  An insert adds its entry, and then reads the note.  Each side has
 * an atomic operation in between, so either the scan finds the entry or the insert finds the lock.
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
#define MOST_LISTED_RANGES 32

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

/* No narrowed cell has so small a shift. */
static inline BlockNumber
end_number(uint64 seed, Side side)
{
	return cell_number(seed, 1, side);
}

/* Ends that share a counter only reach further than they need. */
static inline _Atomic uint64 *
reach_of_end(Relation index, uint64 seed, Side side)
{
	return &shared->open_reaches[mix_word(seed + (uint64) RelationGetRelid(index) * 2 + side) %
								 SHARED_COUNTERS];
}

static inline uint64
distance_from(Side side, uint64 position)
{
	return side == LOWER ? position : ~position;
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

/* Where a stretch is open, the end's cell takes over from the outermost entry or the other end. */
static void
cover_open_ends(Cover *cover, const Column *column, const Stretch *stretch, uint64 positions[2])
{
	for (Side side = LOWER; side <= UPPER; side++)
	{
		const RangeEnd *entry = stretch->entries[side];

		if (distance_from(side, positions[side]) != 0 ||
			(entry == NULL && distance_from(!side, positions[!side]) == 0))
			continue;
		positions[side] =
			entry != NULL ? position_of_end(column, entry, cover->column, 0) : positions[!side];
		cover->reaches[side] = distance_from(side, positions[side]);
	}
}

static Cover
cover_of(const KeyLayout *layout, const Stretch *stretch)
{
	const RangeEnd *lower = stretch->ends[LOWER];
	const RangeEnd *upper = stretch->ends[UPPER];
	Cover cover = {0};
	const Column *column = layout->columns;
	uint64 positions[2];

	for (; cover.column < Min(lower->count, upper->count) &&
		   are_one_value(lower->values[cover.column], upper->values[cover.column]);
		 cover.column++, column++)
		cover.seed = seed_with(cover.seed, column, lower->values[cover.column].operand,
							   lower->values[cover.column].type == NULL);
	if (cover.column == layout->key_count || !has_prefix(column))
		return cover;
	positions[LOWER] = position_of_end(column, lower, cover.column, 0);
	positions[UPPER] = position_of_end(column, upper, cover.column, UINT64_MAX);
	cover_open_ends(&cover, column, stretch, positions);
	for (cover.shift = SHIFT_STEP; cover.shift < PREFIX_BITS; cover.shift += SHIFT_STEP)
	{
		cover.first = positions[LOWER] >> cover.shift;
		cover.last = Max(positions[LOWER], positions[UPPER]) >> cover.shift;
		if (cover.last - cover.first < MOST_CELLS)
			return cover;
	}
	return (Cover){.seed = cover.seed, .column = cover.column};
}

static void
lock_end(IndexScanDesc scan, const Cover *cover, Side side)
{
	_Atomic uint64 *reach = reach_of_end(scan->indexRelation, cover->seed, side);
	uint64 known = atomic_load(reach);

	while (known < cover->reaches[side] &&
		   !atomic_compare_exchange_weak(reach, &known, cover->reaches[side]))
		;
	PredicateLockPage(scan->indexRelation, end_number(cover->seed, side), scan->xs_snapshot);
}

bool
key_locks_take(IndexScanDesc scan, const KeyLayout *layout, const Stretch *stretch, Cover *held)
{
	Relation index = scan->indexRelation;
	Cover cover = cover_of(layout, stretch);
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
	for (Side side = LOWER; side <= UPPER; side++)
		if (cover.reaches[side] != 0)
			lock_end(scan, &cover, side);
	return true;
}

void
key_locks_take_range(IndexScanDesc scan, const Ranges *ranges)
{
	Stretch whole = {.ends = {&ranges->ends[LOWER], &ranges->ends[UPPER]}};

	key_locks_take(scan, ranges->rules.layout, &whole, &NO_COVER);
}

bool
key_locks_take_lists(IndexScanDesc scan, Ranges *ranges)
{
	const Rules *rules = &ranges->rules;
	int64 count = 1;

	if (rules->is_single || rules->is_impossible || rules->conditions->has_guards)
		return false;
	for (int column = 0; column < rules->depth; column++)
	{
		const Condition *list = rules->columns[column].list;

		count *= list != NULL ? list->count : 1;
		if (count > MOST_LISTED_RANGES || (list == NULL && column + 1 < rules->depth))
			return false;
	}
	ranges_begin(ranges, false);
	do
		key_locks_take_range(scan, ranges);
	while (ranges_next(ranges));
	return true;
}

/* A prepared transaction's locks outlast a restart, and the notes in shared memory do not. */
void
key_locks_check(const Insertion *insertion)
{
	const KeyLayout *layout = insertion->handle->index.shape;
	Relation index = insertion->index;
	bool trusts_notes = max_prepared_xacts == 0;
	uint64 sizes = trusts_notes ? atomic_load(sizes_in_use(index)) : UINT64_MAX;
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
		for (Side side = LOWER; has_prefix(column) && side <= UPPER; side++)
			if (!trusts_notes ||
				distance_from(side, position) <= atomic_load(reach_of_end(index, seed, side)))
				CheckForSerializableConflictIn(index, NULL, end_number(seed, side));
		seed = seed_with(seed, column, operand, isnull);
		CheckForSerializableConflictIn(index, NULL, cell_number(seed, 0, 0));
	}
}
