/*
 * Merges the workers' sorted streams with the leader's own entries; see parallel_build.h.
 */
#include "postgres.h"

#include "am/parallel/leader.h"

typedef struct Merge
{
	const SortOrder *order;
	SortedVisitor visit;
	void *context;
	int count;
	Helper **heap; /* the streams that have not ended, with the least entry first */
} Merge;

static pg_noinline bool
receive_chunk(Helper *helper)
{
	void *message;
	Size size;

	leader_check(shm_mq_receive(helper->from, &size, &message, false));
	if (size == sizeof(Trailer))
		return false;
	helper->chunk = chunk_open(message);
	return true;
}

static pg_attribute_always_inline bool
advance(Helper *helper)
{
	while (unlikely(!chunk_next(&helper->chunk, helper->body, &helper->entry, &helper->alive)))
		if (!receive_chunk(helper))
			return false;
	return true;
}

void
parallel_build_await_scan(ParallelBuild *build, IndexBuildResult *result)
{
	for (int i = 0; i < build->helper_count; i++)
	{
		Helper *helper = &build->helpers[i];
		const WorkerReport *report = &build->plan->reports[i];

		helper->body = palloc(SORTER_MAX_BODY);
		helper->has_entry = advance(helper);
		result->heap_tuples += report->result.heap_tuples;
		result->index_tuples += report->result.index_tuples;
		build->info->ii_BrokenHotChain |= report->has_broken_chain;
	}
}

/* lib/binaryheap.h would call a comparator through a pointer, and the leader is the bottleneck. */
static pg_attribute_always_inline void
sift_down(const Merge *merge, int at)
{
	Helper **heap = merge->heap;
	Helper *moved = heap[at];

	for (int child; (child = 2 * at + 1) < merge->count; at = child)
	{
		if (child + 1 < merge->count &&
			sorts_before(merge->order, &heap[child + 1]->entry, &heap[child]->entry))
			child++;
		if (!sorts_before(merge->order, &heap[child]->entry, &moved->entry))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static pg_attribute_always_inline void
show_least(Merge *merge)
{
	Helper *least = merge->heap[0];

	merge->visit(merge->context, &least->entry, least->alive);
	if (unlikely(!advance(least)))
		merge->heap[0] = merge->heap[--merge->count];
	sift_down(merge, 0);
}

static void
show_own_entry(void *context, const IndexEntry *entry, bool alive)
{
	Merge *merge = context;

	while (merge->count > 0 && sorts_before(merge->order, &merge->heap[0]->entry, entry))
		show_least(merge);
	merge->visit(merge->context, entry, alive);
}

void
parallel_build_drain(ParallelBuild *build, Sorter *sorter, SortedVisitor visit, void *context)
{
	Merge merge = {&build->order, visit, context, 0,
				   palloc(build->helper_count * sizeof(Helper *))};

	for (int i = 0; i < build->helper_count; i++)
		if (build->helpers[i].has_entry)
			merge.heap[merge.count++] = &build->helpers[i];
	for (int i = merge.count / 2; i-- > 0;)
		sift_down(&merge, i);
	sorter_drain(sorter, show_own_entry, &merge);
	while (merge.count > 0)
		show_least(&merge);
}
