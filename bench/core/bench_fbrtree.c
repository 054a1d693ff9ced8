/*
 * The FBR-tree on clustered points: packed against grown, the two splits, and the papers' claims
 * for lock-free search and for futures.  The sides of each comparison take turns.
 */
#include <pthread.h>
#include <time.h>

#include "fbrtree_keys.h"
#include "fbrtree_rivals.h"
#include "frame.h"

#define USUAL_ROWS 2000000
#define TURNS 10
#define QUERIES_PER_TURN 10000
#define BYTES_PER_ROW 80

/* Towns lie in regions of very unequal size and weight, and points around towns, as places do. */
#define REGIONS 400
#define POINTS_PER_TOWN 8
#define TOWN_RADIUS 0.1
#define WINDOW_RADIUS 0.05

typedef PoolStatus (*Insert)(PoolIndex *index, const IndexEntry *entry);

typedef struct Side
{
	const char *name;
	FbrShape shape;
	Pool pool;
	PoolIndex index;
	double seconds[2];
	double answers[2];
} Side;

static uint64_t rows;
static double (*points)[2]; /* by row, and half as many again for inserts */

/* From -1 to 1. */
static double
spread(uint64_t seed)
{
	return (double) (int64_t) mix_word(seed + test_seed) * 0x1p-63;
}

static void
make_points(uint64_t usual)
{
	rows = bench_rows(usual) / TURNS * TURNS;
	points = test_allocate((rows + rows / 2 + 1) * sizeof(*points));
	for (RowId row = 1; row <= rows + rows / 2; row++)
	{
		uint64_t town = mix_word(random_below(rows / POINTS_PER_TOWN));
		uint64_t region = mix_word((uint64_t) (REGIONS * pow(spread(town), 2)));

		for (int axis = 0; axis < 2; axis++)
			points[row][axis] = (axis == 0 ? 180 : 60) * spread(region + axis) +
								(0.4 + 1.5 * fabs(spread(region + 2))) *
									(spread(town + 1 + axis) + spread(town + 3 + axis)) +
								TOWN_RADIUS * spread(random_word());
	}
}

static void
open_side(Side *side, const char *name, bool futures, bool fixed_size)
{
	*side = (Side){.name = name, .shape = {.dimensions = 2, .futures = futures}};
	side->index = (PoolIndex){.pool = &side->pool, .shape = &side->shape};
	test_pool_create(&side->pool, name, fixed_size ? (rows + 100000) * BYTES_PER_ROW : 0);
}

static void
report(const Side *side, const char *what, double figure, const char *unit)
{
	char label[100];

	(void) snprintf(label, sizeof(label), "%s: %s", side->name, what);
	bench_report(label, "%.2f %s", figure, unit);
}

/* Each side did half as many operations as there are rows. */
static void
report_rates(const char *what, int threads, double ours, double theirs)
{
	double millions = (double) rows / 2 / 1e6;
	char label[100];

	(void) snprintf(label, sizeof(label), "%s: %d", what, threads);
	bench_report(label, "%.2f times as fast (%.2f million a second against %.2f)", theirs / ours,
				 millions / ours, millions / theirs);
}

static void
build(Side *side)
{
	FbrBuilder *builder = fbrtree_build_begin(&side->index, FBR_DEFAULT_FILL_PERCENT, 1U << 30);

	for (RowId row = 1; row <= rows; row++)
	{
		IndexEntry entry = fbr_test_key_entry(&side->shape, row, points[row]);

		CHECK_OK(&side->pool, fbrtree_build_add(builder, &entry));
	}
	CHECK_OK(&side->pool, fbrtree_build_finish(builder));
}

static void
insert_row(PoolIndex *index, Insert insert, RowId row)
{
	IndexEntry entry = fbr_test_key_entry(index->shape, row, points[row]);

	pool_enter(index->pool);
	CHECK_OK(index->pool, insert(index, &entry));
	pool_leave(index->pool);
}

static double
insert_rows(Side *side, Insert insert, RowId after, uint64_t count)
{
	double began = bench_now();

	for (RowId row = after + 1; row <= after + count; row++)
		insert_row(&side->index, insert, row);
	return bench_now() - began;
}

static double
point_distance(const FbrQuery *query, const double *key)
{
	double across = key[0] - query->target[0];
	double along = key[1] - query->target[1];

	return sqrt(across * across + along * along);
}

static void
aim(FbrQuery *query, uint64_t number)
{
	const double *centre = points[1 + mix_word(number) % rows];

	for (int axis = 0; axis < 2; axis++)
		if (query->order == FBR_UNORDERED)
		{
			query->least[axis] = centre[axis] - WINDOW_RADIUS;
			query->most[axis] = centre[axis] + WINDOW_RADIUS;
		}
		else
			query->target[axis] = query->target[2 + axis] = centre[axis];
}

/* The answer is the matches of a window, or the distance of the tenth nearest. */
static void
search_turn(Side *side, bool nearest, int turn)
{
	FbrCursor *cursor = fbrtree_cursor_create(test_host(0), &side->shape, 4U << 20);
	FbrQuery query = {.distance = point_distance};
	double began = bench_now();

	fbr_query_reset(&query, &side->shape);
	query.order = nearest ? FBR_EUCLIDEAN : FBR_UNORDERED;
	for (int i = 0; i < QUERIES_PER_TURN; i++)
	{
		FbrBatch batch = {.more = true};

		aim(&query, (uint64_t) turn * QUERIES_PER_TURN + (uint64_t) i);
		for (fbrtree_cursor_start(cursor, &query); batch.more && !(nearest && batch.count > 0);)
		{
			pool_enter(&side->pool);
			CHECK_OK(&side->pool, fbrtree_cursor_next(cursor, &side->index, &batch));
			pool_leave(&side->pool);
			side->answers[nearest] += nearest ? batch.matches[9].distance : batch.count;
		}
	}
	side->seconds[nearest] += bench_now() - began;
	fbrtree_cursor_destroy(cursor);
}

static void
compare_searches(Side *sides, int count)
{
	const double queries = TURNS * QUERIES_PER_TURN;

	for (int nearest = 0; nearest < 2; nearest++)
		for (int turn = 0; turn < TURNS * count; turn++)
			search_turn(&sides[turn % count], nearest, turn / count);
	bench_report("matches in a window", "%.1f", sides->answers[0] / queries);
	for (Side *side = sides; side < sides + count; side++)
	{
		CHECK(side->answers[0] == sides->answers[0] && side->answers[1] == sides->answers[1]);
		report(side, "window", side->seconds[0] / queries * 1e6, "us");
		report(side, "nearest 10", side->seconds[1] / queries * 1e6, "us");
		report(side, "size", (double) pool_header(&side->pool)->space.used / 1e6, "MB");
		pool_close(&side->pool);
	}
}

BENCHMARK(packed_and_grown)
{
	Side sides[3];
	double began;

	make_points(USUAL_ROWS);
	open_side(&sides[0], "packed", false, false);
	open_side(&sides[1], "grown in random order", false, false);
	open_side(&sides[2], "grown from west to east", false, false);
	began = bench_now();
	build(&sides[0]);
	report(&sides[0], "build", (bench_now() - began) / (double) rows * 1e9, "ns a row");
	for (int i = 1; i < 3; i++)
	{
		if (i == 2)
			qsort(points + 1, rows, sizeof(*points), bench_compare_doubles);
		report(&sides[i], "insert",
			   insert_rows(&sides[i], fbrtree_ops.insert, 0, rows) / (double) rows * 1e9,
			   "ns a row");
	}
	compare_searches(sides, 3);
}

BENCHMARK(splits)
{
	const Insert inserts[] = {fbrtree_ops.insert, in_place_insert};
	const char *const modes[] = {"insert", "insert with flushes", "flushed"};
	Side sides[2];

	make_points(USUAL_ROWS);
	for (int mode = 0; mode < 3; mode++)
	{
		FlushCounter counters[] = {bench_flush_counter(), bench_flush_counter()};
		double seconds[2] = {0};

		for (int i = 0; i < 2; i++)
		{
			open_side(&sides[i], i == 0 ? "copy-on-write" : "in place", false, false);
			sides[i].pool.flusher = mode == 0   ? NULL
									: mode == 1 ? &cpu_flusher
												: &counters[i].flusher;
		}
		for (int turn = 0; turn < 2 * TURNS; turn++)
			seconds[turn % 2] += insert_rows(&sides[turn % 2], inserts[turn % 2],
											 (uint64_t) (turn / 2) * (rows / TURNS), rows / TURNS);
		for (int i = 0; i < 2 && mode < 2; i++)
		{
			report(&sides[i], modes[mode], seconds[i] / (double) rows * 1e9, "ns a row");
			pool_close(&sides[i].pool);
		}
		for (int i = 0; i < 2 && mode == 2; i++)
		{
			report(&sides[i], modes[mode], (double) counters[i].lines / (double) rows,
				   "lines a row");
			report(&sides[i], "fenced", (double) counters[i].fences / (double) rows, "times a row");
		}
	}
	compare_searches(sides, 2);
}

typedef struct Thread
{
	Pool pool;
	PoolHost host;
	PoolIndex index;
	pthread_t id;
	RowId after;
	uint64_t count;
	bool shared_locks;
} Thread;

/* The threads share a turn's rows, and this gives the time until all have done. */
static double
run_threads(Side *side, void *(*work)(void *), int count, int turn, bool shared_locks)
{
	uint64_t share = rows / 2 / TURNS / (uint64_t) count;
	Thread threads[TEST_HOSTS];
	double began = bench_now();

	for (int i = 0; i < count; i++)
	{
		Thread *thread = &threads[i];

		*thread = (Thread){.pool = side->pool,
						   .host = *test_host(i),
						   .index = {.pool = &thread->pool, .shape = &side->shape},
						   .after = rows + (uint64_t) (turn * count + i) * share,
						   .count = share,
						   .shared_locks = shared_locks};
		thread->pool.host = &thread->host;
		use_shared_locks(&thread->host);
		CHECK(pthread_create(&thread->id, NULL, work, thread) == 0);
	}
	for (int i = 0; i < count; i++)
		pthread_join(threads[i].id, NULL);
	return bench_now() - began;
}

/* Three searches to an insert. */
static void *
search_and_insert(void *argument)
{
	Thread *thread = argument;
	FbrQuery query = fbr_test_query(thread->index.shape, FBR_UNORDERED);

	for (RowId row = thread->after + 1; row <= thread->after + thread->count; row++)
		if (row % 4 == 0)
			insert_row(&thread->index, fbrtree_ops.insert, row);
		else
		{
			aim(&query, row);
			pool_enter(&thread->pool);
			CHECK(count_matches(&thread->index, &query, thread->shared_locks) > 0);
			pool_leave(&thread->pool);
		}
	return NULL;
}

BENCHMARK(lock_free_search)
{
	make_points(USUAL_ROWS);
	for (int threads = 2; threads <= TEST_HOSTS; threads *= 4)
	{
		double seconds[2] = {0};
		Side sides[2];

		for (int i = 0; i < 2; i++)
		{
			open_side(&sides[i], i == 0 ? "lock-free" : "shared locks", false, true);
			build(&sides[i]);
		}
		for (int turn = 0; turn < 2 * TURNS; turn++)
			seconds[turn % 2] +=
				run_threads(&sides[turn % 2], search_and_insert, threads, turn / 2, turn % 2);
		report_rates("lock-free search beside shared locks, threads", threads, seconds[0],
					 seconds[1]);
		for (int i = 0; i < 2; i++)
			pool_close(&sides[i].pool);
	}
}

static pthread_mutex_t tidying = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool writers_are_done;

static void
tidy_if_free(PoolIndex *index)
{
	index->wants_tidy = false;
	if (pthread_mutex_trylock(&tidying) != 0)
		return;
	pool_enter(index->pool);
	CHECK_OK(index->pool, fbrtree_ops.tidy(index));
	pool_leave(index->pool);
	pthread_mutex_unlock(&tidying);
}

static void *
only_insert(void *argument)
{
	Thread *thread = argument;

	for (RowId row = thread->after + 1; row <= thread->after + thread->count; row++)
	{
		insert_row(&thread->index, fbrtree_ops.insert, row);
		if (thread->index.wants_tidy)
			tidy_if_free(&thread->index);
	}
	return NULL;
}

static void *
evaluate(void *argument)
{
	Side *side = argument;
	Pool pool = test_pool_view(&side->pool, TEST_HOSTS - 1);
	PoolIndex index = {.pool = &pool, .shape = &side->shape};
	PoolHost host = *pool.host;

	use_shared_locks(&host);
	pool.host = &host;
	for (bool last = false; !last;)
	{
		last = writers_are_done;
		index.wants_worker = WORKER_UNNEEDED;
		tidy_if_free(&index);
		if (index.wants_worker != WORKER_NOW && !last)
			nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
	}
	return NULL;
}

/* The time runs until every entry is in the tree. */
static double
insert_turn(Side *side, int writers, int turn)
{
	double began = bench_now();
	pthread_t worker;

	if (!side->shape.futures)
		return run_threads(side, only_insert, writers, turn, false);
	writers_are_done = false;
	CHECK(pthread_create(&worker, NULL, evaluate, side) == 0);
	run_threads(side, only_insert, writers, turn, false);
	writers_are_done = true;
	pthread_join(worker, NULL);
	return bench_now() - began;
}

BENCHMARK(futures)
{
	const int writers[] = {1, 2, TEST_HOSTS - 1};

	make_points(USUAL_ROWS);
	for (size_t run = 0; run < LENGTH(writers); run++)
	{
		double seconds[2] = {0};
		Side sides[2];

		for (int i = 0; i < 2; i++)
		{
			open_side(&sides[i], i == 0 ? "direct" : "futures and a worker", i, true);
			build(&sides[i]);
		}
		for (int turn = 0; turn < 2 * TURNS; turn++)
			seconds[turn % 2] += insert_turn(&sides[turn % 2], writers[run], turn / 2);
		report_rates("futures beside direct inserts, writers", writers[run], seconds[1],
					 seconds[0]);
		for (int i = 0; i < 2; i++)
			pool_close(&sides[i].pool);
	}
}
