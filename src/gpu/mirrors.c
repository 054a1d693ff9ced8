#include "gpu/mirrors.h"

#include <stdlib.h>

#include "gpu/parts.h"
#include "gpu/process.h"

/* Of the memory that was free at the start.  The rest is for searches, and for other programs. */
#define DEFAULT_MEMORY_PERCENT 80

/* So that two indexes that do not fit together do not keep evicting each other. */
#define IDLE_AFTER_MS 30000

/* A mirror that could not be made is not tried again for so long. */
#define RETRY_AFTER_MS 10000

#define SWEEP_INTERVAL_MS 2000

typedef struct Entry
{
	uint64_t part; /* zero if the entry is free */
	uint64_t pool;
	GpuSource *source;
	GpuMirror *mirror; /* NULL after a failure to make it */
	uint64_t bytes;
	int64_t used_at;
	uint64_t use_number;
	bool is_pinned;
	bool is_checked; /* by the sweep now under way... */
	bool is_listed;  /* ...which found its part */
} Entry;

/* Each has its status at the same place in the queue.  None from entry_count on was ever used. */
static Entry entries[GPU_MAX_MIRRORS];
static int entry_count;
static uint64_t used_bytes;
static uint64_t use_count;

static GpuMirrorStatus *
status_of(const Entry *entry)
{
	return &gpu_process.queue->mirrors[entry - entries];
}

static Entry *
find_entry(const GpuSource *source, const GpuPart *part)
{
	for (Entry *entry = entries; entry < entries + entry_count; entry++)
		if (entry->part == part->id && entry->pool == source->pool &&
			entry->source->shape.metric == source->shape.metric)
			return entry;
	return NULL;
}

static void
note_use(Entry *entry)
{
	entry->used_at = gpu_clock();
	entry->use_number = ++use_count;
}

GpuMirror *
gpu_mirror_pin(const GpuSource *source, const GpuPart *part, uint32_t queries)
{
	Entry *entry = find_entry(source, part);

	if (entry == NULL || entry->mirror == NULL)
		return NULL;
	note_use(entry);
	entry->is_pinned = true;
	status_of(entry)->queries += queries;
	return entry->mirror;
}

void
gpu_mirrors_unpin(void)
{
	for (int i = 0; i < entry_count; i++)
		entries[i].is_pinned = false;
}

static void
drop(Entry *entry)
{
	status_of(entry)->index = 0;
	if (entry->mirror != NULL)
		gpu_process.library->mirror_drop(entry->mirror);
	used_bytes -= entry->bytes;
	free(entry->source);
	*entry = (Entry){0};
}

static bool
is_evictable(const Entry *entry, GpuUrgency urgency)
{
	return entry->mirror != NULL && !entry->is_pinned &&
		   (urgency == GPU_EVICT_ANY || gpu_clock() - entry->used_at > IDLE_AFTER_MS);
}

bool
gpu_mirrors_evict(GpuUrgency urgency)
{
	Entry *oldest = NULL;

	for (Entry *entry = entries; entry < entries + entry_count; entry++)
		if (is_evictable(entry, urgency) &&
			(oldest == NULL || entry->use_number < oldest->use_number))
			oldest = entry;
	if (oldest == NULL)
		return false;
	drop(oldest);
	gpu_process.queue->counters[GPU_EVICTIONS]++;
	return true;
}

/* Evicts nothing unless that will be enough. */
static bool
make_room(uint64_t bytes, GpuUrgency urgency)
{
	uint64_t limit = gpu_process.queue->memory_limit;
	uint64_t staying = 0;

	for (const Entry *entry = entries; entry < entries + entry_count; entry++)
		staying += is_evictable(entry, urgency) ? 0 : entry->bytes;
	if (staying + bytes > limit)
		return false;
	while (used_bytes + bytes > limit && gpu_mirrors_evict(urgency))
		continue;
	return true;
}

static Entry *
free_entry(GpuUrgency urgency)
{
	do
	{
		for (Entry *entry = entries; entry < entries + entry_count; entry++)
			if (entry->part == 0)
				return entry;
		if (entry_count < GPU_MAX_MIRRORS)
			return &entries[entry_count++];
	} while (gpu_mirrors_evict(urgency));
	return NULL;
}

/* False if the device lacked memory.  The mirror stays NULL if the part is gone or empty, too. */
static bool
try_to_build(Entry *entry, const GpuPart *part, GpuMirrorFacts *facts)
{
	const GpuLibrary *library = gpu_process.library;
	GpuMirror *mirror;
	bool had_memory = true;

	*facts = (GpuMirrorFacts){0};
	if (!gpu_had_memory(library->mirror_begin(&entry->source->shape, part->count, &mirror)))
		return false;
	if (gpu_part_copy(entry->source, part, mirror))
		had_memory = gpu_had_memory(library->mirror_finish(mirror, GPU_DEGREE, facts));
	if (had_memory && facts->vectors > 0)
		entry->mirror = mirror;
	else
		library->mirror_drop(mirror);
	return had_memory;
}

static void
publish(Entry *entry, const GpuMirrorFacts *facts)
{
	GpuMirrorStatus *status = status_of(entry);

	entry->bytes = facts->bytes;
	used_bytes += facts->bytes;
	status->database = entry->source->database;
	status->shape = entry->source->shape;
	status->facts = *facts;
	status->queries = 0;
	status->index = entry->source->index;
	gpu_process.queue->counters[GPU_MIRRORS_BUILT]++;
}

void
gpu_mirror_make(const GpuSource *source, const GpuPart *part, GpuUrgency urgency)
{
	GpuMirrorFacts facts;
	Entry *entry;

	if (find_entry(source, part) != NULL ||
		!make_room(gpu_process.library->peak_bytes(&source->shape, part->count), urgency))
		return;
	entry = free_entry(urgency);
	if (entry == NULL)
		return;
	*entry = (Entry){.part = part->id, .pool = source->pool};
	entry->source = gpu_allocate(sizeof(GpuSource));
	*entry->source = *source;

	/* Other programs may have taken memory that the limit counts on. */
	gpu_process.queue->is_mirroring = true;
	while (!try_to_build(entry, part, &facts) && gpu_mirrors_evict(urgency))
		continue;
	note_use(entry);
	if (entry->mirror != NULL)
		publish(entry, &facts);
	gpu_process.queue->is_mirroring = false;
}

static void
note_listed(void *context, uint64_t part)
{
	const GpuSource *source = context;

	for (Entry *entry = entries; entry < entries + entry_count; entry++)
		entry->is_listed |= entry->part == part && entry->pool == source->pool;
}

static void
check_pool(GpuSource *source)
{
	gpu_parts_list(source, note_listed, source);
	for (Entry *entry = entries; entry < entries + entry_count; entry++)
		entry->is_checked |= entry->pool == source->pool;
	gpu_pulse();
}

static void
sweep(void)
{
	for (int i = 0; i < entry_count; i++)
		entries[i].is_checked = entries[i].is_listed = false;
	for (Entry *entry = entries; entry < entries + entry_count; entry++)
	{
		if (entry->part == 0)
			continue;
		if (!entry->is_checked)
			check_pool(entry->source);
		if (!entry->is_listed ||
			(entry->mirror == NULL && gpu_clock() - entry->used_at > RETRY_AFTER_MS))
			drop(entry);
	}
}

void
gpu_mirrors_tend(void)
{
	static int64_t swept_at;
	uint64_t limit = gpu_process.queue->memory_setting;

	if (limit == 0)
		limit = gpu_process.device.free_bytes / 100 * DEFAULT_MEMORY_PERCENT;
	if (gpu_process.queue->memory_limit != limit)
	{
		gpu_process.queue->memory_limit = limit;
		make_room(0, GPU_EVICT_ANY);
	}
	if (gpu_clock() - swept_at < SWEEP_INTERVAL_MS)
		return;
	sweep();
	swept_at = gpu_clock();
}
