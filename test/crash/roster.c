/*
 * Changes a pool and its roster together, and compares them.
 */
#include "roster.h"

#include "sample.h"

void
roster_build(Roster *roster, const Subject *subject, PoolIndex *index, RowId rows)
{
	CHECK(rows < ROSTER_ROWS);
	*roster = (Roster){.subject = subject, .last_row = rows};
	memset(roster->is_in + 1, true, rows);
	*index = (PoolIndex){.pool = index->pool, .shape = subject->shape};
	test_pool_create(index->pool, SAMPLE_FILE, 0);
	CHECK_OK(index->pool, subject_build(subject, index, rows));
}

const char *
roster_insert(Roster *roster, PoolIndex *index, int count)
{
	for (int i = 0; i < count; i++)
	{
		CHECK(roster->last_row + 1 < ROSTER_ROWS);
		roster->is_in[++roster->last_row] = true;
		ROSTER_TRY(fault_of(index, insert_row(roster->subject, index, roster->last_row)));
	}
	return NULL;
}

const char *
roster_sweep(Roster *roster, PoolIndex *index, int percent)
{
	for (RowId row = 1; row <= roster->last_row; row++)
		roster->is_in[row] &= !row_is_swept(row, percent);
	return fault_of(index, subject_sweep(roster->subject, index, roster->last_row, percent));
}

typedef struct Shown
{
	Roster roster;
	bool has_stranger;
	bool has_repeat;
} Shown;

static void
note_entry(void *context, const IndexEntry *entry)
{
	Shown *shown = context;
	Roster *roster = &shown->roster;

	if (entry->row == 0 || entry->row > roster->last_row ||
		entry_digest(entry) != digest_of_rows(roster->subject, entry->row, entry->row, 0))
	{
		shown->has_stranger = true;
		return;
	}
	shown->has_repeat |= roster->is_in[entry->row];
	roster->is_in[entry->row] = true;
}

static const char *
verify(const Roster *roster, PoolIndex *index, Shown *shown)
{
	uint64_t leaked;

	*shown = (Shown){.roster = {.subject = roster->subject, .last_row = roster->last_row}};
	ROSTER_TRY(
		fault_of(index, test_verify(roster->subject->ops, index, note_entry, shown, &leaked)));
	return shown->has_stranger || shown->has_repeat ? "the verifier showed a wrong entry" : NULL;
}

const char *
roster_adopt(Roster *roster, PoolIndex *index)
{
	Shown shown;

	ROSTER_TRY(verify(roster, index, &shown));
	*roster = shown.roster;
	return NULL;
}

const char *
roster_check_row(const Roster *roster, PoolIndex *index, RowId row)
{
	bool found = !roster->is_in[row];

	ROSTER_TRY(fault_of(index, subject_contains(roster->subject, index, row, &found)));
	if (found != roster->is_in[row])
		return "contains() gave the wrong answer";
	ROSTER_TRY(fault_of(index, subject_search(roster->subject, index, row, &found)));
	return found != roster->is_in[row] ? "a search gave the wrong answer" : NULL;
}

const char *
roster_check_walk(const Roster *roster, PoolIndex *index)
{
	Shown shown = {.roster = {.subject = roster->subject, .last_row = roster->last_row}};

	ROSTER_TRY(fault_of(
		index, IN_EPOCH(index->pool, roster->subject->ops->walk(index, note_entry, &shown))));
	if (shown.has_stranger || memcmp(shown.roster.is_in, roster->is_in, sizeof(roster->is_in)) != 0)
		return "a walk showed the wrong entries";
	return NULL;
}

const char *
roster_check_verifier(const Roster *roster, PoolIndex *index)
{
	Shown shown;

	ROSTER_TRY(verify(roster, index, &shown));
	if (memcmp(shown.roster.is_in, roster->is_in, sizeof(roster->is_in)) != 0)
		return "the verifier showed the wrong entries";
	return NULL;
}

const char *
roster_check(const Roster *roster, PoolIndex *index)
{
	for (RowId row = 1; row <= roster->last_row; row++)
		ROSTER_TRY(roster_check_row(roster, index, row));
	ROSTER_TRY(roster_check_walk(roster, index));
	return roster_check_verifier(roster, index);
}
