/*
 * The bulk build of an fbrtree index, for CREATE INDEX and for a rebuild.  am/repair/draft.c calls
 * it through Method.build_begin, build_add and build_finish.
 *
 * The structure's builder packs as many entries at a time as fit its memory.  If the table has
 * more, they are first sorted along one axis, so that the parts which it packs do not overlap.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "am/methods/fbrtree/callbacks.h"
#include "am/pools/handle.h"
#include "am/sort/sorter.h"

typedef struct Load
{
	PoolIndex *target;
	Relation index;
	FbrBuilder *builder;
	Sorter *sorter; /* NULL while all entries fit the builder */
} Load;

/* The builder and the sorter are both at work when one hands over to the other. */
static size_t
memory_share(const PoolIndex *target)
{
	return ((size_t) maintenance_work_mem * 1024 - crew_memory(target)) / 2;
}

void *
fbrtree_load_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	const FbrOptions *options = (const FbrOptions *) index->rd_options;
	Load *load = palloc(sizeof(Load));
	int fill_percent = options != NULL ? options->fillfactor : FBR_DEFAULT_FILL_PERCENT;

	*load = (Load){target, index, fbrtree_build_begin(target, fill_percent, memory_share(target)),
				   NULL};
	return load;
}

static void
add_to_sorter(void *state, const IndexEntry *entry)
{
	const Load *load = state;
	IndexEntry placed = *entry;

	placed.prefix = fbrtree_build_prefix(load->target->shape, entry);
	sorter_add(load->sorter, &placed, true);
}

static void
add_to_builder(void *state, const IndexEntry *entry, bool alive)
{
	const Load *load = state;
	PoolStatus status = fbrtree_build_add(load->builder, entry);

	if (unlikely(status != POOL_OK))
		handle_raise(handle_get(load->index), load->index, status);
	CHECK_FOR_INTERRUPTS();
}

PoolStatus
fbrtree_load_add(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;

	if (load->sorter == NULL && fbrtree_build_is_full(load->builder))
	{
		load->sorter = sorter_begin_within(load->index, NULL, memory_share(load->target));
		fbrtree_build_hand_back(load->builder, add_to_sorter, load);
	}
	if (load->sorter == NULL)
		return fbrtree_build_add(load->builder, entry);
	add_to_sorter(load, entry);
	return POOL_OK;
}

PoolStatus
fbrtree_load_finish(void *state)
{
	Load *load = state;

	if (load->sorter != NULL)
		sorter_drain(load->sorter, add_to_builder, load);
	return fbrtree_build_finish(load->builder);
}
