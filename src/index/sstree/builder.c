/*
 * Turns a stream of entries into runs: a tree whenever memory is full, and a flat run for each
 * kind of entry that no tree takes.
 */
#include "index/sstree/builder.h"

#include "index/sstree/query.h"
#include "index/sstree/tree.h"

/* Copies of vectors are kept in chunks that grow from the first size to the second. */
#define FIRST_CHUNK_SIZE (128U << 10)
#define LAST_CHUNK_SIZE (8U << 20)

#define FIRST_MEMBER_CAPACITY 1024

/* Whatever the memory limit: smaller trees would prune nothing, and larger ones overflow counts. */
#define LEAST_TREE_COUNT 64
#define MOST_TREE_COUNT (1U << 26)

typedef struct Chunk
{
	struct Chunk *older;
	size_t size;
	size_t used;
	uint64_t words[];
} Chunk;

struct SstreeBuilder
{
	PoolIndex *index;
	const PoolHost *host;
	size_t memory_limit;
	PoolStatus status;
	Revision revision;
	bool dimensions_are_final;
	RunWriter flat[RUN_KINDS];
	uint64_t added;
	SstreeProgress progress;
	void *progress_context;

	/* The vectors of the next tree. */
	Member *members;
	uint32_t member_count;
	uint32_t member_capacity;
	Chunk *chunk;
	size_t chunk_bytes;
};

SstreeBuilder *
sstree_build_begin(PoolIndex *index, uint32_t declared_dimensions)
{
	const PoolHost *host = index->pool->host;
	SstreeBuilder *builder = host->allocate(sizeof(SstreeBuilder));

	*builder = (SstreeBuilder){
		.index = index,
		.host = host,
		.memory_limit = shape_of(index)->memory_limit(),
		.revision = {.dimensions = declared_dimensions, .declared = declared_dimensions != 0},
		.dimensions_are_final = declared_dimensions != 0,
		.member_capacity = FIRST_MEMBER_CAPACITY};
	for (int kind = 0; kind < RUN_KINDS; kind++)
		builder->flat[kind].run.kind = kind;
	builder->members = host->allocate(FIRST_MEMBER_CAPACITY * sizeof(Member));
	return builder;
}

void
sstree_build_watch(SstreeBuilder *builder, SstreeProgress progress, void *context)
{
	builder->progress = progress;
	builder->progress_context = context;
}

uint32_t
sstree_build_dimensions(const SstreeBuilder *builder)
{
	return builder->revision.dimensions;
}

static void
forget_members(SstreeBuilder *builder)
{
	while (builder->chunk != NULL)
	{
		Chunk *older = builder->chunk->older;

		builder->host->release(builder->chunk);
		builder->chunk = older;
	}
	builder->chunk_bytes = 0;
	builder->member_count = 0;
}

static PoolStatus
add_run(SstreeBuilder *builder, const Run *run)
{
	Pool *pool = builder->index->pool;

	ss_runs_add(pool, &builder->revision.added, run);
	POOL_TRY(ss_chain_flush(pool, run->records));
	return ss_chain_flush(pool, run->nodes);
}

static PoolStatus
write_members(SstreeBuilder *builder)
{
	Run run;

	if (builder->member_count == 0)
		return POOL_OK;
	POOL_TRY(ss_tree_write(builder->index, builder->members, builder->member_count,
						   builder->revision.dimensions, &run));
	POOL_TRY(ss_probe_tree(builder->index, &run, builder->members));
	forget_members(builder);
	if (builder->progress != NULL)
		builder->progress(builder->progress_context, builder->added, builder->added);
	return add_run(builder, &run);
}

static Member
copy_entry(SstreeBuilder *builder, const IndexEntry *entry)
{
	size_t size = record_size(entry->size);
	Chunk *chunk = builder->chunk;
	StoredRecord *copy;

	if (chunk == NULL || chunk->used + size > chunk->size)
	{
		size_t room = FIRST_CHUNK_SIZE + builder->chunk_bytes / 8;

		room = room < LAST_CHUNK_SIZE ? room : LAST_CHUNK_SIZE;
		chunk = builder->host->allocate(sizeof(Chunk) + room);
		*chunk = (Chunk){.older = builder->chunk, .size = room};
		builder->chunk = chunk;
	}
	copy = (StoredRecord *) ((char *) chunk->words + chunk->used);
	record_write(copy, entry);
	chunk->used += size;
	builder->chunk_bytes += size;
	return copy;
}

static void
grow_members(SstreeBuilder *builder)
{
	Member *old = builder->members;

	builder->member_capacity *= 2;
	builder->members = builder->host->allocate(builder->member_capacity * sizeof(Member));
	memcpy(builder->members, old, builder->member_count * sizeof(Member));
	builder->host->release(old);
}

/* Counts the list of members at twice its length, which it may have. */
static bool
is_full(const SstreeBuilder *builder)
{
	size_t bytes = builder->chunk_bytes +
				   builder->member_count * (CLUSTERER_BYTES_PER_MEMBER + sizeof(Member));

	return builder->member_count == MOST_TREE_COUNT ||
		   (builder->member_count >= LEAST_TREE_COUNT && bytes >= builder->memory_limit);
}

/* Copies the entry unless it is given as a record that stays in place. */
static PoolStatus
add(SstreeBuilder *builder, const IndexEntry *entry, Member in_place)
{
	const SstreeShape *shape = shape_of(builder->index);
	RunKind kind = ss_vector_kind(shape, entry->body, entry->size);
	PoolOffset offset;

	if (kind == RUN_TREE && entry->size != builder->revision.dimensions * shape->coordinate_size)
		kind = RUN_LOOSE;
	if (kind != RUN_TREE)
		return ss_run_append(builder->index->pool, &builder->flat[kind], entry, &offset);
	if (is_full(builder))
		POOL_TRY(write_members(builder));
	if (builder->member_count == builder->member_capacity)
		grow_members(builder);
	builder->members[builder->member_count++] =
		in_place != NULL ? in_place : copy_entry(builder, entry);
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
	if (dimensions != builder->revision.dimensions)
		POOL_TRY(write_members(builder));
	builder->revision.dimensions = dimensions;
	builder->dimensions_are_final = alive;
	return POOL_OK;
}

PoolStatus
sstree_build_add(SstreeBuilder *builder, const IndexEntry *entry, bool alive)
{
	uint32_t dimensions = entry->size / shape_of(builder->index)->coordinate_size;

	if (builder->status == POOL_OK)
		builder->status = settle_dimensions(builder, dimensions, alive);
	if (builder->status == POOL_OK)
		builder->status = add(builder, entry, NULL);
	builder->added++;
	return builder->status;
}

static PoolStatus
commit(SstreeBuilder *builder)
{
	POOL_TRY(builder->status);
	POOL_TRY(write_members(builder));
	for (int kind = 0; kind < RUN_KINDS; kind++)
		if (builder->flat[kind].run.count > 0)
			POOL_TRY(add_run(builder, &builder->flat[kind].run));
	return ss_manifest_revise(builder->index->pool, &builder->revision);
}

PoolStatus
sstree_build_finish(SstreeBuilder *builder)
{
	Pool *pool = builder->index->pool;
	PoolStatus status = commit(builder);

	forget_members(builder);
	ss_runs_release(pool, &builder->revision.added);
	pool->host->release(builder->members);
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
			builder->host->check_interrupts();
		if (!record.removed)
			POOL_TRY(add(builder, &record.entry, record.stored));
	}
	return cursor.status;
}

PoolStatus
ss_repack(PoolIndex *index, const RunList *runs, ChainCursor sealed)
{
	SstreeBuilder *builder;
	ManifestView manifest;
	uint32_t dimensions;

	POOL_TRY(ss_manifest_read_checked(index->pool, &manifest));
	POOL_TRY(ss_manifest_dimensions(index, &manifest, &dimensions));
	builder = sstree_build_begin(index, dimensions);
	builder->revision.declared = manifest.stored->declared;
	builder->revision.dropped = *runs;
	builder->revision.last_packed = sealed.last;
	builder->status = add_chain(builder, sealed);
	for (uint32_t i = 0; i < runs->count && builder->status == POOL_OK; i++)
		builder->status = add_chain(builder, chain_cursor(index->pool, runs->runs[i].records));
	return sstree_build_finish(builder);
}
