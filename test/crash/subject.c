/*
 * Operations on any subject.
 */
#include "subject.h"

#include "pmem/seal.h"

#define DROPPED_AT_ONCE 20

const Subject *subjects[MAX_SUBJECTS];
int subject_count;

PoolStatus
subject_build(const Subject *subject, PoolIndex *index, RowId last_row)
{
	IndexEntry *entries = test_allocate((last_row + 1) * sizeof(IndexEntry));
	uint64_t *bodies = test_allocate((last_row + 1) * SUBJECT_BODY_WORDS * sizeof(uint64_t));
	PoolStatus status;

	for (RowId row = 1; row <= last_row; row++)
		entries[row] = subject->entry(subject->shape, row, bodies + row * SUBJECT_BODY_WORDS);
	pool_enter(index->pool);
	status = subject->build(index, entries + 1, last_row);
	free(bodies);
	free(entries);
	return test_leave(index->pool, status);
}

static void
enter_to_write(Pool *pool)
{
	pool_enter(pool);
	seal_break(pool);
}

PoolStatus
subject_insert(const Subject *subject, PoolIndex *index, const IndexEntry *entry)
{
	enter_to_write(index->pool);

	/* So that insert_many() meets damage and power cuts too. */
	if (subject->ops->insert_many != NULL && entry->row % 2 == 0)
		return test_leave(index->pool, subject->ops->insert_many(index, entry, 1));
	return test_leave(index->pool, subject->ops->insert(index, entry));
}

PoolStatus
subject_insert_many(const Subject *subject, PoolIndex *index, RowId first_row, uint32_t count)
{
	static uint64_t bodies[INSERTED_AT_ONCE][SUBJECT_BODY_WORDS];
	IndexEntry entries[INSERTED_AT_ONCE];

	CHECK(count <= INSERTED_AT_ONCE);
	for (uint32_t i = 0; i < count; i++)
		entries[i] = subject->entry(subject->shape, first_row + i, bodies[i]);
	enter_to_write(index->pool);
	return test_leave(index->pool, subject->ops->insert_many(index, entries, count));
}

PoolStatus
subject_tidy(const Subject *subject, PoolIndex *index)
{
	if (!index->wants_tidy)
		return POOL_OK;
	index->wants_tidy = false;
	enter_to_write(index->pool);
	return test_leave(index->pool, subject->ops->tidy(index));
}

PoolStatus
subject_search(const Subject *subject, PoolIndex *index, RowId row, bool *found)
{
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = subject->entry(subject->shape, row, body);

	pool_enter(index->pool);
	return test_leave(index->pool, subject->search(index, &entry, found));
}

PoolStatus
subject_contains(const Subject *subject, PoolIndex *index, RowId row, bool *found)
{
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = subject->entry(subject->shape, row, body);

	return IN_EPOCH(index->pool, subject->ops->contains(index, &entry, found));
}

PoolStatus
subject_recover(const Subject *subject, PoolIndex *index)
{
	POOL_TRY(test_recover(subject->ops, index));
	index->wants_tidy |= pool_header(index->pool)->live.wants_tidy;
	return subject_tidy(subject, index);
}

typedef struct PartialSweep
{
	IndexSweep sweep;
	RowId last_row;
	int percent;
} PartialSweep;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	const PartialSweep *partial = (const PartialSweep *) sweep;

	return row <= partial->last_row && row_is_swept(row, partial->percent);
}

PoolStatus
subject_sweep(const Subject *subject, PoolIndex *index, RowId last_row, int percent)
{
	PartialSweep partial = {{.is_doomed = is_doomed}, last_row, percent};

	enter_to_write(index->pool);
	return test_leave(index->pool, subject->ops->sweep(index, &partial.sweep));
}

PoolStatus
subject_drop(const Subject *subject, PoolIndex *index, RowId last_row, int percent)
{
	static uint64_t bodies[DROPPED_AT_ONCE][SUBJECT_BODY_WORDS];
	IndexEntry entries[DROPPED_AT_ONCE];
	uint32_t count = 0;

	for (RowId row = 1; row <= last_row; row++)
	{
		if (row_is_swept(row, percent))
		{
			entries[count] = subject->entry(subject->shape, row, bodies[count]);
			count++;
		}
		if (count < DROPPED_AT_ONCE && (row < last_row || count == 0))
			continue;
		enter_to_write(index->pool);
		POOL_TRY(test_leave(index->pool, subject->ops->drop(index, entries, count)));
		count = 0;
	}
	return POOL_OK;
}
