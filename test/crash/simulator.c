/*
 * The simulator's workload, and its judgement of each image.  A second process cuts in between the
 * first one's locks, so that a flush which only a later operation would fence counts as missing.
 */
#include "simulator.h"

#define POOL_SIZE (16U << 20)
#define CUT_IN_ODDS 8

/* After an image is recovered, so many entries go in beside the latest; now and then, many. */
#define FEW_MORE 3
#define MANY_MORE 80
#define MANY_ODDS 32

/* Spare row numbers, for the second process and for those entries. */
#define ROW_ROOM 8

typedef enum Fate
{
	ABSENT,
	EITHER, /* an operation on it is under way */
	PRESENT
} Fate;

typedef struct RowFacts
{
	Fate fate;
	uint64_t fingerprint;
	uint64_t seen_in; /* the number of the last pass that met it */
} RowFacts;

static struct
{
	const Subject *subject;
	bool checks_images;
	Outcome outcome;
	RowFacts *rows;
	bool is_built;
	RowId last_row;
	uint64_t pass;

	Pool pools[MEDIUM_PROCESSES];
	PoolIndex indexes[MEDIUM_PROCESSES];
	PoolHost first_host;
	PoolHost image_host;
	int locks_held;
	bool may_cut_in;

	Pool image_pool;
	PoolIndex image;
} run;

static bool
expect(bool holds, const char *fault)
{
	if (!holds && run.outcome.fault[0] == '\0')
		(void) snprintf(run.outcome.fault, sizeof(run.outcome.fault), "%s, by row %d: %s",
						run.subject->name, (int) run.last_row, fault);
	return holds;
}

static bool
expect_ok(PoolStatus status)
{
	return expect(status == POOL_OK, run.image_pool.fault);
}

static void
see_entry(void *extra, const IndexEntry *entry)
{
	RowFacts *row;

	if (entry->row > run.last_row)
	{
		++*(int *) extra;
		return;
	}
	row = &run.rows[entry->row];
	expect(row->fate != ABSENT, "an entry that was removed, or never added, is there");
	expect(row->fingerprint == entry_fingerprint(entry), "an entry is garbled");
	expect(row->seen_in != run.pass, "an entry is doubled");
	row->seen_in = run.pass;
}

static bool
holds_the_rows(int expected_extra)
{
	uint64_t leaked = 0;
	int extra = 0;

	run.pass++;
	if (!expect_ok(test_verify(run.subject->ops, &run.image, see_entry, &extra, &leaked)))
		return false;
	for (RowId row = 1; row <= run.last_row; row++)
		if (run.rows[row].fate == PRESENT)
			expect(run.rows[row].seen_in == run.pass, "an entry is lost");
	return expect(leaked == 0, "space is leaked") &&
		   expect(extra == expected_extra, "entries added after recovery are lost or made up");
}

/* Copies of the latest key land in the pages that the crash caught changing. */
static void
go_on_writing(void)
{
	int more = random_below(MANY_ODDS) == 0 ? MANY_MORE : FEW_MORE;
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = run.subject->entry(run.subject->shape, run.last_row, body);
	bool found = false;

	if (expect_ok(subject_search(run.subject, &run.image, run.last_row, &found)))
		expect(found == (run.rows[run.last_row].seen_in == run.pass),
			   "a search and the verifier disagree");
	if (expect_ok(subject_contains(run.subject, &run.image, run.last_row, &found)))
		expect(found == (run.rows[run.last_row].seen_in == run.pass),
			   "contains() and the verifier disagree");
	for (int i = 1; i <= more; i++)
	{
		entry.row = run.last_row + (RowId) i;
		if (!expect_ok(subject_insert(run.subject, &run.image, &entry)))
			return;
	}
	if (more == MANY_MORE && !(expect_ok(subject_tidy(run.subject, &run.image)) &&
							   expect_ok(subject_sweep(run.subject, &run.image, 0, 0))))
		return;
	holds_the_rows(more);
}

static bool
holds_no_structure(const Pool *pool)
{
	for (int i = 0; i < POOL_ROOTS; i++)
		if (pool_root(pool, i) != 0)
			return false;
	return true;
}

static void
check_image(const char *image, size_t size)
{
	if (!run.checks_images || run.outcome.fault[0] != '\0')
		return;
	run.outcome.images++;
	memcpy(run.image_pool.base, image, size);
	if (!run.is_built && holds_no_structure(&run.image_pool))
		return;
	if (expect(header_fault(pool_header(&run.image_pool)) == NULL, "the header is unsound") &&
		expect_ok(test_recover(run.subject->ops, &run.image)) && holds_the_rows(0))
		go_on_writing();
}

static IndexEntry
next_entry(uint64_t *body)
{
	IndexEntry entry = run.subject->entry(run.subject->shape, ++run.last_row, body);

	run.rows[entry.row] = (RowFacts){.fate = EITHER, .fingerprint = entry_fingerprint(&entry)};
	return entry;
}

static void
insert_next(int process)
{
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = next_entry(body);

	CHECK_OK(&run.pools[process], subject_insert(run.subject, &run.indexes[process], &entry));
	run.rows[entry.row].fate = PRESENT;
	medium_cut_power();
}

static void
offer_to_cut_in(bool insists)
{
	if (run.may_cut_in && run.last_row < (RowId) run.subject->rows * (ROW_ROOM - 2) &&
		(insists || random_below(CUT_IN_ODDS) == 0))
		insert_next(1);
}

static void
first_lock(PoolLockClass lock_class, uint32_t stripe)
{
	run.locks_held++;
	test_host(0)->lock(lock_class, stripe);
}

static void
first_unlock(PoolLockClass lock_class, uint32_t stripe)
{
	test_host(0)->unlock(lock_class, stripe);
	if (--run.locks_held == 0)
		offer_to_cut_in(false);
}

/* An image is checked in the midst of an operation that holds locks, and is private anyway. */
static void
no_lock(PoolLockClass lock_class, uint32_t stripe)
{
}

static bool
holds_every_lock(PoolLockClass lock_class, uint32_t stripe)
{
	return true;
}

static bool
holds_no_lock(PoolLockClass lock_class)
{
	return false;
}

static void
settle_rows(RowId last, Fate fate)
{
	for (RowId row = 1; row <= last; row++)
		if (run.rows[row].fate == EITHER)
			run.rows[row].fate = fate;
	medium_cut_power();
}

static void
build(void)
{
	uint64_t body[SUBJECT_BODY_WORDS];

	while (run.last_row < (RowId) run.subject->rows / 2)
		next_entry(body);
	CHECK_OK(&run.pools[0], subject_build(run.subject, &run.indexes[0], run.last_row));
	run.is_built = true;
	settle_rows(run.last_row, PRESENT);
}

static void
insert_some(int count)
{
	for (int i = 0; i < count && run.outcome.fault[0] == '\0'; i++)
	{
		offer_to_cut_in(medium_unfenced(0) > 0);
		insert_next(0);
		run.indexes[0].wants_tidy |= run.indexes[1].wants_tidy;
		run.indexes[1].wants_tidy = false;
		if (!run.indexes[0].wants_tidy)
			continue;
		CHECK_OK(&run.pools[0], subject_tidy(run.subject, &run.indexes[0]));
		medium_cut_power();
	}
}

static void
doom_rows(RowId last, int percent)
{
	for (RowId row = 1; row <= last; row++)
		if (run.rows[row].fate == PRESENT && row_is_swept(row, percent))
			run.rows[row].fate = EITHER;
}

static void
sweep(int percent)
{
	RowId last = run.last_row;

	doom_rows(last, percent);
	CHECK_OK(&run.pools[0], subject_sweep(run.subject, &run.indexes[0], last, percent));
	settle_rows(last, ABSENT);
}

/* What drop() has removed by the time that it returns must stay away. */
static void
drop(int percent)
{
	RowId last = run.last_row;

	doom_rows(last, percent);
	CHECK_OK(&run.pools[0], subject_drop(run.subject, &run.indexes[0], last, percent));
	for (RowId row = 1; row <= last; row++)
	{
		bool found = true;

		if (run.rows[row].fate != EITHER)
			continue;
		CHECK_OK(&run.pools[0], subject_contains(run.subject, &run.indexes[0], row, &found));
		run.rows[row].fate = found ? PRESENT : ABSENT;
	}
	medium_cut_power();
}

static void
run_workload(void)
{
	int rows = run.subject->rows;

	build();

	/* So few that the removals themselves must last, and not a rewrite that follows them. */
	sweep(5);
	run.may_cut_in = true;
	insert_some(rows * 3 / 4);
	drop(10);
	sweep(30);
	insert_some(rows / 8);
	sweep(90);
	run.may_cut_in = false;
	sweep(100);
	insert_some(rows / 8);
	drop(100);
}

Outcome
simulate(const Subject *subject, const Site *omitted, bool checks_images)
{
	memset(&run, 0, sizeof(run));
	run.subject = subject;
	run.checks_images = checks_images;
	run.rows = test_allocate((size_t) subject->rows * ROW_ROOM * sizeof(RowFacts));

	test_pool_create(&run.image_pool, "image", POOL_SIZE);
	run.image_host = *test_host(MEDIUM_PROCESSES);
	run.image_host.lock = run.image_host.unlock = no_lock;
	run.image_host.holds_lock = holds_every_lock;
	run.image_host.holds_any_lock = holds_no_lock;
	run.image_pool.host = &run.image_host;
	run.image_pool.tag++;
	run.image = (PoolIndex){.pool = &run.image_pool, .shape = subject->shape};
	test_pool_create(&run.pools[0], "pool", POOL_SIZE);
	run.pools[1] = test_pool_view(&run.pools[0], 1);
	run.first_host = *test_host(0);
	run.first_host.lock = first_lock;
	run.first_host.unlock = first_unlock;
	run.pools[0].host = &run.first_host;
	medium_attach(&run.pools[0], omitted, check_image);
	for (int i = 0; i < MEDIUM_PROCESSES; i++)
	{
		run.pools[i].flusher = medium_flusher(i);
		run.indexes[i] = (PoolIndex){.pool = &run.pools[i], .shape = subject->shape};
	}

	run_workload();

	medium_detach();
	pool_close(&run.pools[0]);
	pool_close(&run.image_pool);
	free(run.rows);
	return run.outcome;
}
