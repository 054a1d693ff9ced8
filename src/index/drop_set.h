/*
 * The rows that IndexOps.drop() was given, as a set.  A structure that has found the page of one
 * entry can then take all the others from it too, without comparing any key.
 */
#ifndef PMACCEL_DROP_SET_H
#define PMACCEL_DROP_SET_H

#include "index/index_ops.h"

#define DROP_SET_CELLS (4 * MAX_DROPPED_AT_ONCE)

typedef struct DropSet
{
	IndexSweep sweep; /* first, so that it can be cast; its is_doomed() notes each row as met */
	const IndexEntry *entries;
	RowId least;
	RowId width;                    /* of the range of rows, which rules most others out */
	uint16_t cells[DROP_SET_CELLS]; /* an entry's number plus one, or zero */
	bool is_met[MAX_DROPPED_AT_ONCE];
} DropSet;

/* The cell that has the row, or else the free one at which the search for it ends. */
static inline uint16_t *
drop_set_cell(DropSet *set, RowId row)
{
	uint32_t cell = (uint32_t) (row * GOLDEN_WORD >> 32) % DROP_SET_CELLS;

	while (set->cells[cell] != 0 && set->entries[set->cells[cell] - 1].row != row)
		cell = (cell + 1) % DROP_SET_CELLS;
	return &set->cells[cell];
}

static inline bool
drop_set_has(IndexSweep *sweep, RowId row)
{
	DropSet *set = (DropSet *) sweep;
	uint32_t found = row - set->least <= set->width ? *drop_set_cell(set, row) : 0;

	if (found != 0)
		set->is_met[found - 1] = true;
	return found != 0;
}

static inline void
drop_set_begin(DropSet *set, const IndexEntry *entries, uint32_t count)
{
	RowId greatest = 0;

	CORE_ASSERT(count <= MAX_DROPPED_AT_ONCE);
	*set = (DropSet){.sweep.is_doomed = drop_set_has, .entries = entries, .least = UINT64_MAX};
	for (uint32_t i = 0; i < count; i++)
	{
		*drop_set_cell(set, entries[i].row) = (uint16_t) (i + 1);
		set->least = entries[i].row < set->least ? entries[i].row : set->least;
		greatest = entries[i].row > greatest ? entries[i].row : greatest;
	}
	set->width = greatest - set->least;
}

#endif
