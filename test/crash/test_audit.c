/*
 * contains(), walk() and drop() in every structure, also while inserts reshape the pool.
 */
#include "roster.h"
#include "sample.h"

static Roster roster;

TEST(contains_and_walk_follow_inserts_and_sweeps)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};

		printf("# %s\n", subjects[i]->name);
		roster_build(&roster, subjects[i], &index, random_below(2) * (RowId) subjects[i]->rows);
		for (int percent = 0; percent <= 100; percent += 50)
		{
			CHECK_ROSTER(roster_check(&roster, &index));
			CHECK_ROSTER(roster_insert(&roster, &index, subjects[i]->rows));
			CHECK_ROSTER(roster_check(&roster, &index));
			CHECK_ROSTER(roster_sweep(&roster, &index, percent));
		}
		CHECK_ROSTER(roster_check(&roster, &index));
		pool_close(&pool);
	}
}

static int
count_rows(const Roster *counted)
{
	int count = 0;

	for (RowId row = 1; row <= counted->last_row; row++)
		count += counted->is_in[row];
	return count;
}

TEST(drop_removes_most_of_its_rows_and_no_other)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};

		printf("# %s\n", subjects[i]->name);
		roster_build(&roster, subjects[i], &index, (RowId) subjects[i]->rows * 4);
		for (int percent = 50; percent <= 100; percent += 50)
		{
			Roster before;
			int spared = 0;

			CHECK_ROSTER(roster_insert(&roster, &index, subjects[i]->rows));
			before = roster;
			CHECK_OK(&pool, subject_drop(subjects[i], &index, roster.last_row, percent));
			CHECK_ROSTER(roster_adopt(&roster, &index));
			for (RowId row = 1; row <= roster.last_row; row++)
			{
				bool is_spared = before.is_in[row] && !row_is_swept(row, percent);

				CHECK(is_spared ? roster.is_in[row] : before.is_in[row] || !roster.is_in[row]);
				spared += is_spared;
			}
			CHECK(subjects[i]->drops_sparingly ||
				  count_rows(&roster) - spared <= (count_rows(&before) - spared) / 4);
			CHECK_ROSTER(roster_check(&roster, &index));
		}
		pool_close(&pool);
	}
}

static bool
contains(PoolIndex *index, const IndexEntry *entry)
{
	bool found = true;

	CHECK_OK(index->pool,
			 IN_EPOCH(index->pool, roster.subject->ops->contains(index, entry, &found)));
	return found;
}

TEST(contains_refuses_another_key_of_the_same_row)
{
	for (int i = 0; i < subject_count; i++)
	{
		const Subject *subject = subjects[i];
		Pool pool;
		PoolIndex index = {.pool = &pool};

		printf("# %s\n", subject->name);
		roster_build(&roster, subject, &index, (RowId) subject->rows);
		for (RowId row = 1; row < roster.last_row; row++)
		{
			uint64_t body[SUBJECT_BODY_WORDS];
			IndexEntry entry = subject->entry(subject->shape, row + 1, body);

			entry.row = row;
			CHECK(contains(&index, &entry) ==
				  (entry_digest(&entry) == digest_of_rows(subject, row, row, 0)));
			entry = subject->entry(subject->shape, row, body);
			if (entry.size == 0)
				continue;
			((char *) body)[entry.size - 4] ^= 1;
			CHECK(!contains(&index, &entry));
		}
		pool_close(&pool);
	}
}

/* In a small structure, the entries of one call split the pages that the others have found. */
TEST(many_entries_go_in_at_once)
{
	for (int i = 0; i < subject_count; i++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool};

		if (subjects[i]->ops->insert_many == NULL)
			continue;
		printf("# %s\n", subjects[i]->name);
		roster_build(&roster, subjects[i], &index, 0);
		while (roster.last_row < 2 * (RowId) subjects[i]->rows)
		{
			uint32_t count = (uint32_t) random_below(INSERTED_AT_ONCE + 1);

			CHECK_OK(&pool, subject_insert_many(subjects[i], &index, roster.last_row + 1, count));
			memset(roster.is_in + roster.last_row + 1, true, count);
			roster.last_row += count;
		}
		CHECK_ROSTER(roster_check(&roster, &index));
		pool_close(&pool);
	}
}

/* A second process, which inserts while the walk is at an entry or has paused. */
static struct
{
	Pool pool;
	PoolIndex index;
	Pool *walker;
	RowId last_row;
	int pauses;
	bool is_shown[ROSTER_ROWS];
} rival;

static void
insert_at_random(int count)
{
	const Subject *subject = roster.subject;

	for (int i = 0; i < count && rival.last_row + 1 < ROSTER_ROWS; i++)
	{
		uint64_t body[SUBJECT_BODY_WORDS];
		IndexEntry entry = subject->entry(subject->shape, 1 + random_below(roster.last_row), body);

		entry.row = ++rival.last_row;
		CHECK_OK(&rival.pool, subject_insert(subject, &rival.index, &entry));
	}
}

static void
insert_in_pause(void)
{
	if (pool_is_entered(rival.walker))
		return;
	rival.pauses++;
	insert_at_random(roster.subject->rows);
}

static void
note_and_insert(void *context, const IndexEntry *entry)
{
	CHECK(pool_holds_no_lock(rival.walker) && entry->row <= rival.last_row);
	CHECK(entry->row > roster.last_row ||
		  entry_digest(entry) == digest_of_rows(roster.subject, entry->row, entry->row, 0));
	rival.is_shown[entry->row] = true;
	if (random_below(4) == 0)
		insert_at_random(1);
}

TEST(a_walk_pauses_and_misses_nothing_that_inserts_move)
{
	for (int i = 0; i < subject_count; i++)
	{
		PoolHost host = *test_host(0);
		Pool pool;
		PoolIndex index = {.pool = &pool};

		printf("# %s\n", subjects[i]->name);
		roster_build(&roster, subjects[i], &index, (RowId) subjects[i]->rows * 8);
		CHECK_ROSTER(roster_insert(&roster, &index, subjects[i]->rows));
		memset(&rival, 0, sizeof(rival));
		CHECK_OK(&rival.pool, pool_open(&rival.pool, test_host(1), pool.tag, SAMPLE_FILE));
		rival.index = (PoolIndex){.pool = &rival.pool, .shape = index.shape};
		rival.walker = &pool;
		rival.last_row = roster.last_row;
		host.check_interrupts = insert_in_pause;
		pool.host = &host;
		CHECK_OK(&pool, IN_EPOCH(&pool, subjects[i]->ops->walk(&index, note_and_insert, NULL)));
		CHECK(rival.pauses > 0 && memchr(rival.is_shown + 1, false, roster.last_row) == NULL);
		pool_close(&rival.pool);
		pool_close(&pool);
	}
}
