/*
 * A calibration searches a tree exactly for some of its own vectors.  Whenever a search's drought
 * passes a rung of a ladder, it notes what the search would have returned had it stopped there. The
 * patience for a rate of misses is then the lowest rung that kept to that rate.
 */
#include "index/sstree/patience.h"

/* A smaller search takes less than fetching its rows does. */
#define LEAST_CALIBRATED_BYTES (512U << 10)

/* Shared between the metrics that the index serves. */
#define PROBES 240

/* A calibration ends after so many probes if stopping early saves less than half of the codes. */
#define FIRST_PROBES 24
#define WORTHWHILE_SHARE 0.5
#define WORTHWHILE_MISS_RATE 0.1

/* The misses counted are taken to be too few by this many times their square root. */
#define CAUTION 2.0

/* Rung r stands for 2^(r / 4) codes. */
#define RUNGS_PER_DOUBLING 4
#define FIRST_RUNG (6 * RUNGS_PER_DOUBLING)
#define RUNGS (26 * RUNGS_PER_DOUBLING + 1)

/* A probe finds its own vector too. */
#define WANTED (SSTREE_CALIBRATED_NEIGHBORS + 1)

static const double miss_rates[MISS_RATES] = {0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005};

/* Covers the rounding of 1 - recall. */
#define MISS_RATE_MARGIN 1e-9

typedef struct Calibration
{
	uint32_t probes;
	uint32_t misses[RUNGS];
	uint64_t scanned[RUNGS]; /* codes, had each probe stopped at the rung */
	uint64_t all_scanned;

	/* Of the probe at hand: the ranks that it had found at each rung so far. */
	uint32_t rung;
	uint64_t ranks[RUNGS][WANTED];
} Calibration;

static double
rung_codes(uint32_t rung)
{
	return exp2((double) rung / RUNGS_PER_DOUBLING);
}

Drought
ss_drought_make(void)
{
	return (Drought){.rung = FIRST_RUNG};
}

/*
 * A search for more neighbours gets nearer more often, and each time matters less.  So one gain
 * ends only a part of its drought.  There is none before the search has as many as it wants.
 */
PoolStatus
ss_drought_update(Drought *drought, Search *search)
{
	double part = (double) (search->gains - drought->gains) * 2 * WANTED / search->found.capacity;
	uint32_t rung = drought->rung;

	drought->codes += (double) (search->scanned - drought->scanned);
	drought->codes *= search->reach_rank < search->first_reach_rank ? greater(1 - part, 0) : 0;
	drought->scanned = search->scanned;
	drought->gains = search->gains;
	while (drought->rung < RUNGS && drought->codes >= rung_codes(drought->rung))
		drought->rung++;
	return drought->rung > rung ? ss_search_settle(search) : POOL_OK;
}

double
ss_tree_patience(const Search *search, const Pack *pack)
{
	if (search->visit != NULL || search->metric >= TREE_METRICS)
		return 0;
	for (int i = 0; i < MISS_RATES; i++)
		if (miss_rates[i] <= search->scan->miss_rate + MISS_RATE_MARGIN)
		{
			uint32_t rung = pack->patience[search->metric][i];

			return rung != 0 ? rung_codes(rung) : 0;
		}
	return 0;
}

/* Notes what the search has found so far for each rung that its drought has newly passed. */
static void
climb(Calibration *calibration, const Search *search, const Drought *drought)
{
	for (; calibration->rung < drought->rung; calibration->rung++)
	{
		for (uint32_t i = 0; i < WANTED; i++)
			calibration->ranks[calibration->rung][i] =
				i < search->found.count ? search->found.items[i].rank : UINT64_MAX;
		calibration->scanned[calibration->rung] += search->scanned;
	}
}

static void
count_misses(Calibration *calibration, const Search *search)
{
	for (uint32_t rung = FIRST_RUNG; rung < RUNGS; rung++)
	{
		if (rung >= calibration->rung)
			calibration->scanned[rung] += search->scanned;
		for (uint32_t i = 0; i < WANTED && rung < calibration->rung; i++)
			calibration->misses[rung] += calibration->ranks[rung][i] > search->reach_rank;
	}
	calibration->all_scanned += search->scanned;
	calibration->probes++;
}

static PoolStatus
probe(Calibration *calibration, Search *search)
{
	PoolStatus status = ss_search_begin(search);
	Drought drought = ss_drought_make();
	Frontier frontier;

	calibration->rung = FIRST_RUNG;
	ss_frontier_begin(search, &frontier, false);
	while (frontier.heap.count > 0 && status == POOL_OK)
	{
		status = ss_frontier_step(search, &frontier);
		if (status == POOL_OK)
			status = ss_drought_update(&drought, search);
		climb(calibration, search, &drought);
	}
	if (status == POOL_OK)
		status = ss_search_settle(search);
	count_misses(calibration, search);
	ss_frontier_release(search, &frontier);
	ss_search_release(search);
	return status;
}

/* Zero if the probes are too few to vouch for so low a rate. */
static uint32_t
lowest_rung(const Calibration *calibration, double miss_rate)
{
	double allowed = miss_rate * calibration->probes * SSTREE_CALIBRATED_NEIGHBORS;

	for (uint32_t rung = FIRST_RUNG; rung < RUNGS; rung++)
		if (calibration->misses[rung] + CAUTION * (sqrt(calibration->misses[rung]) + 1) <= allowed)
			return rung;
	return 0;
}

static bool
is_worthwhile(const Calibration *calibration)
{
	return (double) calibration->scanned[lowest_rung(calibration, WORTHWHILE_MISS_RATE)] <
		   WORTHWHILE_SHARE * (double) calibration->all_scanned;
}

static PoolStatus
calibrate_metric(Probing *probing, SstreeMetric metric, uint32_t probes, Calibration *calibration,
				 uint8_t *patience)
{
	SstreeNeighbor found[WANTED];

	memset(calibration, 0, sizeof(*calibration));
	while (calibration->probes < probes)
	{
		Search search = ss_probing_search(probing, metric);

		search.found = (RankHeap){found, 0, WANTED};
		POOL_TRY(probe(calibration, &search));
		if (calibration->probes == FIRST_PROBES && !is_worthwhile(calibration))
			return POOL_OK;
	}
	for (int i = 0; i < MISS_RATES; i++)
		patience[i] = (uint8_t) lowest_rung(calibration, miss_rates[i]);
	return POOL_OK;
}

PoolStatus
ss_calibrate_tree(Probing *probing, Pack *pack)
{
	const SstreeShape *shape = shape_of(probing->index);
	const PoolHost *host = probing->index->pool->host;
	uint32_t metrics = sstree_served_metrics(shape) & ((1U << TREE_METRICS) - 1);
	PoolStatus status = POOL_OK;
	Calibration *calibration;

	if (pack->probed_bytes < LEAST_CALIBRATED_BYTES + matrix_size(probing->forest.basis.dimensions,
																  probing->forest.basis.components))
		return POOL_OK;
	calibration = host->allocate(sizeof(Calibration));
	for (int metric = 0; metric < TREE_METRICS && status == POOL_OK; metric++)
		if (metrics >> metric & 1)
			status = calibrate_metric(probing, metric, PROBES / __builtin_popcount(metrics),
									  calibration, pack->patience[metric]);
	host->release(calibration);
	return status;
}
