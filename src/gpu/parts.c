#include "gpu/parts.h"

#include <stdlib.h>

#include "gpu/process.h"
#include "index/sstree/sstree.h"

typedef struct Reader
{
	Pool pool;
	SstreeShape shape;
	PoolIndex index;
} Reader;

static const PoolHost *
private_host(void)
{
	static PoolHost host = {
		.allocate = gpu_allocate, .release = free, .check_interrupts = gpu_pulse};

	if (host.epochs == NULL)
	{
		static _Alignas(EpochTable) char room[sizeof(EpochTable) + sizeof(EpochSlot)];

		host.epochs = (EpochTable *) room;
		host.epochs->slot_count = 1;
	}
	return &host;
}

/* The path may name a newer pool by now. */
static bool
open_reader(Reader *reader, const GpuSource *source)
{
	reader->shape = (SstreeShape){.coordinate_size = source->shape.coordinate_size};
	reader->index = (PoolIndex){.pool = &reader->pool, .shape = &reader->shape};
	if (pool_open(&reader->pool, private_host(), 1, source->path) != POOL_OK)
		return false;
	if (pool_header(&reader->pool)->live.identity == source->pool)
		return true;
	pool_close(&reader->pool);
	return false;
}

typedef struct Copy
{
	const GpuPart *part;
	uint32_t dimensions;
	GpuMirror *mirror; /* NULL only to look for the part */
	bool is_listed;
	bool failed;
} Copy;

static bool
wants_copy(void *context, const SstreePart *part)
{
	Copy *copy = context;

	if (copy->is_listed || part->id != copy->part->id || part->most_count > copy->part->count ||
		part->dimensions != copy->dimensions)
		return false;
	copy->is_listed = true;
	return copy->mirror != NULL;
}

static void
copy_entry(void *context, const IndexEntry *entry)
{
	Copy *copy = context;

	copy->failed =
		copy->failed ||
		!gpu_had_memory(gpu_process.library->mirror_add(copy->mirror, entry->prefix, entry->body));
}

static bool
visit_part(Reader *reader, Copy copy)
{
	return sstree_list(&reader->index, wants_copy, copy_entry, &copy) == POOL_OK &&
		   copy.is_listed && !copy.failed;
}

bool
gpu_part_copy(const GpuSource *source, const GpuPart *part, GpuMirror *mirror)
{
	Copy look = {.part = part, .dimensions = source->shape.dimensions};
	Copy copy = look;
	Reader reader;
	bool is_whole;

	if (!open_reader(&reader, source))
		return false;
	copy.mirror = mirror;
	is_whole = visit_part(&reader, copy);

	/* If the part is listed still, it was all along. */
	atomic_thread_fence(memory_order_acquire);
	is_whole = is_whole && visit_part(&reader, look);
	pool_close(&reader.pool);
	return is_whole;
}

typedef struct Listener
{
	void (*note)(void *context, uint64_t id);
	void *context;
} Listener;

static bool
note_part(void *context, const SstreePart *part)
{
	const Listener *listener = context;

	listener->note(listener->context, part->id);
	return false;
}

void
gpu_parts_list(const GpuSource *source, void (*note)(void *context, uint64_t id), void *context)
{
	Listener listener = {note, context};
	Reader reader;

	if (!open_reader(&reader, source))
		return;

	/* A list that is cut short only costs some mirrors, which are made again. */
	(void) sstree_list(&reader.index, note_part, NULL, &listener);
	pool_close(&reader.pool);
}
