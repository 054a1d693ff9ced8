/*
 * Turns a stream of entries into packs: a tree whenever memory is full, and a flat pack for each
 * kind of entry that no tree takes.
 */
#include "index/sstree/builder.h"

#include "index/sstree/members.h"
#include "index/sstree/query.h"
#include "index/sstree/training.h"
#include "index/sstree/tree.h"

/* Whatever the memory limit: smaller trees would prune nothing, and larger ones overflow counts. */
#define LEAST_TREE_COUNT 64
#define MOST_TREE_COUNT (1U << 26)

/*
 * Records this long gain nothing from lying in the order of the leaves, so they go straight to the
 * pool.  A tree still holds only so many times the memory limit of them, since it reads them again.
 */
#define LEAST_PLACED_SIZE 1024
#define PLACED_TO_MEMORY_RATIO 8

/* Training may take one part in this many of the memory. */
#define TRAINING_RATIO 4

/* Covers the builder itself, its list of packs, and the search that probes a new tree. */
#define SUNDRY_BYTES (64U << 10)

_Static_assert(COPIES_BYTES_PER_MEMBER >= CLUSTERER_BYTES_PER_MEMBER + 1,
			   "one follows the other, and only the groups of copies remain");

/* Far below any useful memory limit, this is spent on vectors all the same. */
#define LEAST_MEMBER_BYTES (64U << 10)

struct SstreeBuilder
{
	PoolIndex *index;
	size_t memory_limit;
	PoolStatus status;
	Revision revision;
	bool dimensions_are_final;
	PackWriter flat[PACK_KINDS]; /* of kind PACK_TREE: the next tree's records, if they are long */
	MemberList list;
	Progress progress;

	BasisView basis;
	uint64_t count_to_train; /* a tree of this many vectors gets a new basis */

	/* The memory that writing the next tree takes, beside the list. */
	size_t fixed_bytes;
	size_t bytes_per_member;

	float floats[]; /* scratch, if the vectors are halves */
};

/* Principal components keep Euclidean distances, and no others. */
static bool
may_project(const SstreeShape *shape)
{
	return holds_floats(shape) && (sstree_served_metrics(shape) >> SSTREE_TAXICAB & 1) == 0;
}

SstreeBuilder *
sstree_build_begin(PoolIndex *index, uint32_t declared_dimensions)
{
	size_t scratch = holds_halves(shape_of(index)) ? SSTREE_MAX_DIMENSIONS * sizeof(float) : 0;
	SstreeBuilder *builder = index->pool->host->allocate(sizeof(SstreeBuilder) + scratch);

	*builder = (SstreeBuilder){
		.index = index,
		.memory_limit = shape_of(index)->memory_limit() - crew_memory(index),
		.revision = {.dimensions = declared_dimensions, .declared = declared_dimensions != 0},
		.dimensions_are_final = declared_dimensions != 0,
		.list.host = index->pool->host,
		.count_to_train = may_project(shape_of(index)) ? 0 : UINT64_MAX};
	for (int kind = 0; kind < PACK_KINDS; kind++)
		builder->flat[kind].pack.kind = kind;
	return builder;
}

void
sstree_build_watch(SstreeBuilder *builder, SstreeProgress progress, void *context)
{
	builder->progress.report = progress;
	builder->progress.context = context;
}

uint32_t
sstree_build_dimensions(const SstreeBuilder *builder)
{
	return builder->revision.dimensions;
}

static PoolStatus
add_pack(SstreeBuilder *builder, const Pack *pack)
{
	Pool *pool = builder->index->pool;

	CORE_ASSERT(pack->count > 0 && pack->least_row <= pack->greatest_row);
	CORE_ASSERT((pack->kind == PACK_TREE) == (pack->nodes != 0));
	ss_packs_add(pool, &builder->revision.added, pack);
	POOL_TRY(ss_chain_flush(pool, pack->records));
	return ss_chain_flush(pool, pack->nodes);
}

/* A revision has one basis, so there is one try at making it. */
static PoolStatus
choose_basis(SstreeBuilder *builder, TreePlan *plan)
{
	Pool *pool = builder->index->pool;
	Population population = {pool->host, plan->members, plan->count, plan->dimensions,
							 shape_of(builder->index)->forced_width};
	BasisView *basis = &builder->basis;

	if (plan->count >= builder->count_to_train)
	{
		*basis = (BasisView){0};
		POOL_TRY(ss_train(pool, &population, builder->memory_limit / TRAINING_RATIO, basis));
		plan->basis = basis->matrix != NULL ? basis : NULL;
	}
	else if (basis->dimensions == plan->dimensions && may_project(shape_of(builder->index)) &&
			 ss_basis_suits(&population, basis))
		plan->basis = basis;
	if (builder->dimensions_are_final || plan->basis != NULL)
		builder->count_to_train = UINT64_MAX;
	builder->revision.basis = basis->page;
	return POOL_OK;
}

/* Only now, because the pool may have been mapped anew since they were written. */
static PoolStatus
list_placed(SstreeBuilder *builder, const Pack *placed)
{
	ChainCursor cursor = chain_cursor(builder->index->pool, placed->records);
	Record record;

	while (chain_next_record(&cursor, &record))
		ss_members_add(&builder->list, &record.entry, record.stored);
	return cursor.status;
}

static PoolStatus
write_members(SstreeBuilder *builder)
{
	Pack placed = builder->flat[PACK_TREE].pack;
	TreePlan plan = {.dimensions = builder->revision.dimensions,
					 .progress = &builder->progress,
					 .placed = placed.count > 0 ? &placed : NULL,
					 .base = builder->index->pool->base};
	Pack pack;

	POOL_TRY(list_placed(builder, &placed));
	builder->flat[PACK_TREE] = (PackWriter){.pack.kind = PACK_TREE};
	plan.members = builder->list.members;
	plan.count = builder->list.count;
	if (plan.count == 0)
		return POOL_OK;
	POOL_TRY(choose_basis(builder, &plan));
	POOL_TRY(ss_tree_write(builder->index, &plan, &pack));
	POOL_TRY(ss_probe_tree(builder->index, &pack, &builder->basis, plan.members));
	ss_members_clear(&builder->list);
	return add_pack(builder, &pack);
}

static PoolStatus
write_flat(SstreeBuilder *builder)
{
	for (int kind = 0; kind < PACK_KINDS; kind++)
	{
		if (builder->flat[kind].pack.count > 0)
			POOL_TRY(add_pack(builder, &builder->flat[kind].pack));
		builder->flat[kind] = (PackWriter){.pack.kind = kind};
	}
	return POOL_OK;
}

/* Training has ended before sketches are made, but it is simpler to count both. */
static void
budget_tree(SstreeBuilder *builder)
{
	uint32_t dimensions = builder->revision.dimensions;
	size_t training = 0;

	if (builder->count_to_train != UINT64_MAX)
		training = ss_training_bytes(dimensions, builder->memory_limit / TRAINING_RATIO);
	builder->fixed_bytes =
		SUNDRY_BYTES + clusterer_bytes(dimensions) + leaf_filler_bytes(dimensions, dimensions);
	builder->bytes_per_member = COPIES_BYTES_PER_MEMBER;
	if (training == 0 && builder->basis.matrix == NULL)
		return;
	builder->fixed_bytes += training + APPRAISAL_BYTES;
	builder->bytes_per_member += ss_most_sketch_bytes(dimensions);
}

static uint64_t
waiting_count(const SstreeBuilder *builder)
{
	return builder->list.count + builder->flat[PACK_TREE].pack.count;
}

static bool
is_full(const SstreeBuilder *builder, uint32_t copy_size)
{
	const Pack *placed = &builder->flat[PACK_TREE].pack;
	size_t count = waiting_count(builder);
	size_t bytes = ss_members_bytes(&builder->list, copy_size) +
				   placed->count * MOST_LIST_BYTES_PER_MEMBER +
				   (count + 1) * builder->bytes_per_member;

	if (count < LEAST_TREE_COUNT)
		return false;
	return count == MOST_TREE_COUNT ||
		   placed->bytes / PLACED_TO_MEMORY_RATIO > builder->memory_limit ||
		   (bytes > LEAST_MEMBER_BYTES && builder->fixed_bytes + bytes > builder->memory_limit);
}

static PoolStatus
add_flat(SstreeBuilder *builder, PackKind kind, const IndexEntry *entry, bool fits)
{
	PackWriter *writer = &builder->flat[fits || kind == PACK_LAST ? kind : PACK_LOOSE];
	PoolOffset offset;

	if (fits)
		writer->pack.dimensions = builder->revision.dimensions;
	builder->progress.written++;
	return ss_pack_append(builder->index->pool, writer, entry, &offset);
}

/* Copies the entry unless it is given as a record that stays in place. */
static PoolStatus
add(SstreeBuilder *builder, const IndexEntry *entry, Member in_place)
{
	const SstreeShape *shape = shape_of(builder->index);
	PackKind kind = ss_vector_kind(shape, entry->body, entry->size);
	uint32_t dimensions = entry_dimensions(shape, entry);
	bool fits = dimensions == builder->revision.dimensions;
	bool is_long = entry->size >= LEAST_PLACED_SIZE && !holds_halves(shape);
	IndexEntry widened = {.row = entry->row, .size = dimensions * sizeof(float)};
	PoolOffset offset;

	builder->progress.added++;
	if (kind != PACK_TREE || !fits)
		return add_flat(builder, kind, entry, fits);
	if (holds_halves(shape))
	{
		widened.body = halves_to_floats(entry->body, dimensions, builder->floats);
		entry = &widened;
		in_place = NULL;
	}
	if (is_full(builder, in_place != NULL || is_long ? 0 : entry->size))
		POOL_TRY(write_members(builder));
	if (waiting_count(builder) == 0)
		budget_tree(builder);
	if (is_long)
		return ss_pack_append(builder->index->pool, &builder->flat[PACK_TREE], entry, &offset);
	ss_members_add(&builder->list, entry, in_place);
	return POOL_OK;
}

static PoolStatus
settle_dimensions(SstreeBuilder *builder, uint32_t dimensions, bool alive)
{
	if (dimensions > SSTREE_MAX_DIMENSIONS)
		return pool_fail(builder->index->pool, POOL_REJECTED,
						 "a vector has more than %d dimensions", SSTREE_MAX_DIMENSIONS);
	if (dimensions == 0 || builder->dimensions_are_final ||
		(!alive && builder->revision.dimensions != 0))
		return POOL_OK;
	if (dimensions != builder->revision.dimensions && builder->revision.dimensions != 0)
	{
		POOL_TRY(write_members(builder));
		POOL_TRY(write_flat(builder));
	}
	builder->revision.dimensions = dimensions;
	builder->dimensions_are_final = alive;
	return POOL_OK;
}

PoolStatus
sstree_build_add(SstreeBuilder *builder, const IndexEntry *entry, bool alive)
{
	uint32_t dimensions = entry_dimensions(shape_of(builder->index), entry);

	if (builder->status == POOL_OK)
		builder->status = settle_dimensions(builder, dimensions, alive);
	if (builder->status == POOL_OK)
		builder->status = add(builder, entry, NULL);
	return builder->status;
}

static PoolStatus
commit(SstreeBuilder *builder)
{
	POOL_TRY(builder->status);
	POOL_TRY(write_members(builder));
	POOL_TRY(write_flat(builder));
	progress_report(&builder->progress);

	/* After its commit, ss_manifest_revise() walks old chains of nodes that we have not yet read.
	 */
	POOL_TRY(pool_map_growth(builder->index->pool));
	return ss_manifest_revise(builder->index->pool, &builder->revision);
}

PoolStatus
sstree_build_finish(SstreeBuilder *builder)
{
	Pool *pool = builder->index->pool;
	PoolStatus status = commit(builder);

	ss_members_clear(&builder->list);
	ss_packs_release(pool, &builder->revision.added);
	pool->host->release(builder);
	if (status != POOL_DAMAGED)
		POOL_TRY(ss_scrap_free(pool));
	return status;
}

static PoolStatus
add_chain(SstreeBuilder *builder, ChainCursor cursor)
{
	Record record;

	for (uint64_t i = 0; chain_next_record(&cursor, &record); i++)
	{
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			cursor.pool->host->check_interrupts();
		if (!record.removed)
			POOL_TRY(add(builder, &record.entry, record.stored));
	}
	return cursor.status;
}

/* A new basis must replace the old one in every tree, and is worth seeking for the largest only. */
static PoolStatus
inherit_basis(SstreeBuilder *builder, const ManifestView *manifest)
{
	for (uint32_t i = 0; i < manifest->pack_count; i++)
	{
		const Pack *pack = &manifest->stored->packs[i];
		uint64_t count = pack->projected ? UINT64_MAX : 2 * pack->count;

		if (pack->kind == PACK_TREE && !ss_packs_include(&builder->revision.dropped, pack) &&
			count > builder->count_to_train)
			builder->count_to_train = count;
	}
	builder->revision.basis = manifest->stored->basis;
	return ss_basis_read(builder->index->pool, manifest->stored->basis, &builder->basis);
}

/* After a success, sstree_build_finish() must follow. */
static PoolStatus
begin_repack(PoolIndex *index, BlockPurpose purpose, const PackList *dropped, SstreeBuilder **begun)
{
	SstreeBuilder *builder;
	ManifestView manifest;
	uint32_t dimensions;

	CORE_ASSERT(pool_is_entered(index->pool) && pool_holds_no_lock(index->pool));
	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	POOL_TRY(ss_manifest_dimensions(index, &manifest, &dimensions));
	builder = *begun = sstree_build_begin(index, dimensions);
	builder->revision.purpose = purpose;
	builder->revision.declared = manifest.stored->declared;
	builder->revision.dropped = *dropped;
	builder->status = inherit_basis(builder, &manifest);
	return POOL_OK;
}

PoolStatus
ss_repack(PoolIndex *index, BlockPurpose purpose, const PackList *packs, ChainCursor frozen)
{
	SstreeBuilder *builder;

	POOL_TRY(begin_repack(index, purpose, packs, &builder));
	builder->revision.last_packed = frozen.last;
	if (builder->status == POOL_OK)
		builder->status = add_chain(builder, frozen);
	for (uint32_t i = 0; i < packs->count && builder->status == POOL_OK; i++)
		builder->status = add_chain(builder, chain_cursor(index->pool, packs->packs[i].records));
	return sstree_build_finish(builder);
}

PoolStatus
ss_repack_head(PoolIndex *index, Pack *pack, ChainCursor head, const Pack *rest)
{
	SstreeBuilder *builder;

	POOL_TRY(begin_repack(index, BLOCK_REPLACES, &(PackList){.packs = pack, .count = 1}, &builder));
	builder->revision.first_kept = rest->records;
	if (rest->records != 0)
		ss_packs_add(index->pool, &builder->revision.added, rest);
	if (builder->status == POOL_OK)
		builder->status = add_chain(builder, head);
	return sstree_build_finish(builder);
}
