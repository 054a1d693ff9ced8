/*
 * Asks the GPU for candidates, and finishes the round on the CPU; see round.h.
 *
 * The device has copies, called mirrors, of some of the index's trees.  From those it names
 * candidates, and a distance up to which the list is complete.  The CPU then reads the candidates
 * from the pool, ranks them by the operator's own distance, searches all that is not mirrored, and
 * stops short of that distance.  So the answer is the same as without a GPU.
 *
 * No epoch is held while we wait for the device.  Trees may be merged in that time, which
 * check_parts() detects.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "am/methods/gpu/policy.h"
#include "am/methods/gpu/request.h"
#include "am/methods/gpu/round.h"
#include "am/repair/readiness.h"

StaticAssertDecl(MAXPGPATH <= GPU_PATH_SIZE, "a pool's path must fit a request");
StaticAssertDecl(SSTREE_MAX_DIMENSIONS <= GPU_MAX_DIMENSIONS, "any tree must suit the device");

static const GpuMetric device_metrics[] = {
	[SSTREE_EUCLIDEAN] = GPU_EUCLIDEAN,
	[SSTREE_COSINE] = GPU_COSINE,
	[SSTREE_NEGATIVE_PRODUCT] = GPU_NEGATIVE_INNER_PRODUCT,
};

typedef struct Round
{
	PoolIndex *index;
	SstreeScan *scans;
	uint32 scan_count;
	uint32 wanted;
	SstreeNeighbor *found;
	uint32 *found_counts;

	GpuPlan plan;
	GpuTarget target;
	GpuQuestion *questions;
	uint32 *askers; /* the scan behind each question */
	uint32 question_count;
	uint32 helped;
} Round;

/* Halves, bits and the taxicab distance stay on the CPU. */
static bool
has_kernels(const SstreeShape *shape, SstreeMetric metric)
{
	return shape->coordinate_size >= sizeof(float) && metric < lengthof(device_metrics);
}

/* Past the finite distances there is nothing in a tree. */
static bool
suits_device(const SstreeShape *shape, const SstreeScan *scan, const SstreeScan *first)
{
	return !scan->finished && scan->position.rank < SSTREE_RANK_INFINITE - 1 &&
		   scan->query_size == first->query_size && scan->metric == first->metric &&
		   sstree_suits_trees(shape, scan->query, scan->query_size);
}

static void
list_questions(Round *round)
{
	round->questions = palloc(round->scan_count * sizeof(GpuQuestion));
	round->askers = palloc(round->scan_count * sizeof(uint32));
	for (uint32 i = 0; i < round->scan_count; i++)
	{
		const SstreeScan *scan = &round->scans[i];

		if (!suits_device(round->index->shape, scan, round->scans))
			continue;
		round->askers[round->question_count] = i;
		round->questions[round->question_count++] = (GpuQuestion){
			.vector = scan->query,
			.passed =
				scan->position.row == 0 ? -INFINITY : sstree_rank_distance(scan->position.rank)};
	}
}

static bool
add_part(void *context, const SstreePart *part)
{
	Round *round = context;
	GpuTarget *target = &round->target;
	const GpuShape *shape = &target->source.shape;

	if (part->id != 0 && part->dimensions == shape->dimensions &&
		part->most_count <= GPU_MAX_VECTORS && target->part_count < GPU_MAX_PARTS &&
		part->most_count * shape->dimensions * shape->coordinate_size >=
			round->plan.least_part_bytes)
		target->parts[target->part_count++] = (GpuPart){part->id, part->most_count, false};
	return false;
}

static PoolStatus
list_parts(Round *round, Relation index)
{
	const SstreeScan *scan = round->scans;
	const SstreeShape *shape = round->index->shape;
	GpuSource *source = &round->target.source;

	source->pool = pool_header(round->index->pool)->live.identity;
	source->shape = (GpuShape){.metric = device_metrics[scan->metric],
							   .dimensions = scan->query_size / shape->coordinate_size,
							   .coordinate_size = shape->coordinate_size,
							   .single_precision = shape->rough_distance != NULL};
	source->database = MyDatabaseId;
	source->index = RelationGetRelid(index);
	strlcpy(source->path, round->index->pool->path, sizeof(source->path));
	return sstree_list(round->index, add_part, NULL, round);
}

typedef struct Recount
{
	const GpuTarget *target;
	uint32 listed;
} Recount;

static bool
recount_part(void *context, const SstreePart *part)
{
	Recount *recount = context;

	for (uint32 i = 0; i < recount->target->part_count; i++)
		recount->listed += recount->target->parts[i].id == part->id;
	return false;
}

/* The candidates are places in the pool, and mean nothing once their part has been merged away. */
static PoolStatus
check_parts(const Round *round, bool *are_listed)
{
	Recount recount = {&round->target, 0};

	if (pool_header(round->index->pool)->live.identity == round->target.source.pool)
		POOL_TRY(sstree_list(round->index, recount_part, NULL, &recount));
	*are_listed = recount.listed == round->target.part_count;
	return POOL_OK;
}

/*
 * Tells a scan to use the device's answer.  Returns false if that would not move the scan on, which
 * happens where more rows tie than there are candidates.
 */
static bool
give_help(SstreeScan *scan, const GpuQuestion *answer)
{
	if (answer->part_count == 0 || !(answer->limit > -INFINITY) ||
		sstree_distance_rank(answer->limit) - 1 <= scan->position.rank)
		return false;
	scan->skipped_parts = answer->parts;
	scan->skipped_count = answer->part_count;
	scan->locators = answer->candidates;
	scan->locator_count = answer->candidate_count;
	scan->round_rank = sstree_distance_rank(answer->limit) - 1;
	return true;
}

/*
 * Searches with copies of the scans, and keeps their positions only if no tree was merged
 * meanwhile.  Needs the epoch.
 */
static PoolStatus
search_with_help(Round *round)
{
	size_t size = round->scan_count * sizeof(SstreeScan);
	SstreeScan *copies = memcpy(palloc(size), round->scans, size);
	uint32 helped = 0;
	bool are_listed;

	Assert(handle_in_epoch(NULL));
	POOL_TRY(check_parts(round, &are_listed));
	for (uint32 i = 0; i < round->question_count && are_listed; i++)
		helped += give_help(&copies[round->askers[i]], &round->questions[i]);
	if (helped == 0)
		return POOL_OK;
	POOL_TRY(sstree_search_batch(round->index, copies, round->scan_count, round->wanted,
								 round->found, round->found_counts));

	/* After a merge in between, the search would have met a candidate's row twice. */
	POOL_TRY(check_parts(round, &are_listed));
	if (!are_listed)
		return POOL_OK;
	for (uint32 i = 0; i < round->scan_count; i++)
	{
		round->scans[i].position = copies[i].position;
		round->scans[i].finished = copies[i].finished;
	}
	round->helped = helped;
	return POOL_OK;
}

static bool
run_round(Round *round, IndexHandle *handle, Relation index)
{
	GpuExchange exchange = {&round->target,
							round->scans->traversal == SSTREE_PSB ? GPU_PSB : GPU_FASTER_KERNEL,
							round->plan.candidates, round->plan.deadline};

	list_questions(round);
	handle_begin_read(handle, index);
	handle_end(handle, index, list_parts(round, index));
	if (round->question_count == 0 || round->target.part_count == 0)
		return false;
	gpu_ask(&exchange, round->questions, round->question_count);
	handle_begin_read(handle, index);
	handle_end(handle, index, search_with_help(round));
	gpu_queue->counters[GPU_QUERIES] += round->helped;
	gpu_queue->counters[GPU_FALLBACKS] += round->question_count - round->helped;
	gpu_note_round_end(&round->plan, round->helped > 0);
	return round->helped > 0;
}

bool
gpu_knn_round(IndexHandle *handle, Relation index, SstreeScan *scans, uint32 count, uint32 wanted,
			  SstreeNeighbor *found, uint32 *found_counts)
{
	MemoryContext memory;
	MemoryContext caller;
	Round *round;
	GpuPlan plan;
	bool is_done;

	if (likely(!gpu_is_possible()) || !has_kernels(handle->index.shape, scans->metric) ||
		!gpu_plan_round(handle, index, scans, count, wanted, &plan))
		return false;
	memory =
		AllocSetContextCreate(CurrentMemoryContext, "sstree GPU round", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	round = palloc(sizeof(Round));
	*round = (Round){.index = &handle->index,
					 .scans = scans,
					 .scan_count = count,
					 .wanted = wanted,
					 .found = found,
					 .found_counts = found_counts,
					 .plan = plan};
	is_done = run_round(round, handle, index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return is_done;
}
