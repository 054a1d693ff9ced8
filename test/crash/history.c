/*
 * Records a pool's history through the flush layer, and mixes its moments.
 */
#include "history.h"

#include "roster.h"
#include "sample.h"

/* Moments come in bursts, because a mixture of distant ones hardly ever passes a verifier. */
#define BURST 4

#define PAGE 4096
#define SECTOR 512

typedef struct Recorder
{
	Flusher flusher; /* first, so that it can be cast */
	Pool pool;
	Roster roster;
	History history;
	uint64_t odds; /* against a burst beginning at a fence */
	int quota;     /* of moments, for the work in hand */
} Recorder;

static void
take_moment(Recorder *recorder)
{
	const Pool *pool = &recorder->pool;

	CHECK(recorder->history.count < MAX_MOMENTS);
	recorder->history.moments[recorder->history.count++] =
		(Moment){memcpy(test_allocate(pool->mapped), pool->base, pool->mapped), pool->mapped,
				 recorder->roster.last_row};
}

static void
flush(const Flusher *self, const void *address, size_t size, const char *site)
{
}

static void
fence(const Flusher *self, const char *site)
{
	Recorder *recorder = (Recorder *) self;

	if (recorder->quota == 0 ||
		random_below(recorder->quota % BURST == 0 ? recorder->odds : 3) != 0)
		return;
	recorder->quota--;
	take_moment(recorder);
}

static void
begin_phase(Recorder *recorder, int fences)
{
	const int bursts = 4;

	take_moment(recorder);
	recorder->quota = bursts * BURST;
	recorder->odds = 1 + (uint64_t) (fences / bursts);
}

History
history_record(const Subject *subject)
{
	Recorder recorder = {.flusher = {flush, fence}};
	PoolIndex index = {.pool = &recorder.pool};

	roster_build(&recorder.roster, subject, &index, (RowId) subject->rows / 2);
	recorder.pool.flusher = &recorder.flusher;
	for (int percent = 30; percent <= 90; percent += 30)
	{
		begin_phase(&recorder, subject->rows / 2);
		CHECK_ROSTER(roster_insert(&recorder.roster, &index, subject->rows / 2));
		begin_phase(&recorder, 16);
		CHECK_ROSTER(roster_sweep(&recorder.roster, &index, percent));
	}
	take_moment(&recorder);
	pool_close(&recorder.pool);
	return recorder.history;
}

void
history_release(History *history)
{
	while (history->count > 0)
		free(history->moments[--history->count].bytes);
}

RowId
history_write_mixture(const History *history)
{
	uint64_t number = 1 + random_below((uint64_t) history->count - 1);
	uint64_t reach = 1 + random_below(random_below(2) == 0 && number > BURST ? BURST : number);
	uint64_t stale_odds = 2U << random_below(3);
	size_t piece = random_below(4) == 0 ? SECTOR : PAGE;
	const Moment *latest = &history->moments[number];
	char *bytes = test_allocate(latest->size);

	for (size_t at = 0; at < latest->size; at += piece)
	{
		const Moment *source =
			random_below(stale_odds) == 0 ? latest - 1 - random_below(reach) : latest;

		if (at < source->size)
			memcpy(bytes + at, source->bytes + at, piece);
	}
	sample_write(bytes, latest->size);
	free(bytes);
	return latest->last_row;
}
