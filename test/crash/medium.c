/*
 * Simulated persistent memory: keeps a durable image beside the mapped pool, and derives from the
 * two what a power cut could leave.
 */
#include "medium.h"

/* Up to this many freshly changed lines, every combination is shown; past it, a sample. */
#define EXHAUSTIVE_LINES 3
#define SAMPLED_IMAGES 6

/* One in so many long-dirty lines is written back at each fence, as a cache would. */
#define EVICTION_ODDS 256

typedef struct Line
{
	char bytes[CACHE_LINE];
} Line;

typedef struct Flushed
{
	size_t line;
	uint64_t time;
	Line content;
} Flushed;

typedef struct Process
{
	Flusher flusher; /* first, so that it can be cast */
	Flushed *flushed;
	size_t count;
	size_t capacity;
} Process;

static struct
{
	const Pool *pool;
	const Site *omitted;
	bool has_omitted;
	ImageVisitor visit;
	Process processes[MEDIUM_PROCESSES];
	uint64_t time;

	Line *durable;
	uint64_t *durable_time;
	Line *seen; /* as of the last fence */
	Line *image;

	/* The lines that are not durable: first those changed or flushed since the last fence. */
	size_t *dirty;
	size_t fresh_count;
	size_t dirty_count;

	Site sites[MAX_SITES];
	int site_count;
} medium;

bool
site_equal(const Site *a, const Site *b)
{
	return a->is_fence == b->is_fence && strcmp(a->where, b->where) == 0;
}

/* Returns false if the site is the one to leave out. */
static bool
reach(Site site)
{
	int known = 0;

	while (known < medium.site_count && !site_equal(&medium.sites[known], &site))
		known++;
	CHECK(known < MAX_SITES);
	if (known == medium.site_count)
		medium.sites[medium.site_count++] = site;
	if (medium.omitted == NULL || !site_equal(medium.omitted, &site))
		return true;
	medium.has_omitted = true;
	return false;
}

static const Line *
current(size_t line)
{
	return (const Line *) medium.pool->base + line;
}

static size_t
used_lines(void)
{
	return pool_header(medium.pool)->space.used / CACHE_LINE;
}

static bool
differ(const Line *a, const Line *b, size_t count)
{
	return memcmp(a, b, count * sizeof(Line)) != 0;
}

static void
find_dirty_lines(void)
{
	const size_t stride = POOL_UNIT / CACHE_LINE;

	medium.fresh_count = medium.dirty_count = 0;
	for (size_t first = 0; first < used_lines(); first += stride)
	{
		if (!differ(current(first), &medium.durable[first], stride))
			continue;
		for (size_t line = first; line < first + stride; line++)
		{
			if (!differ(current(line), &medium.durable[line], 1))
				continue;
			medium.dirty[medium.dirty_count++] = line;
			if (!differ(current(line), &medium.seen[line], 1))
				continue;
			medium.seen[line] = *current(line);

			/* Allocator and live fields change all the time, and recovery ignores them. */
			if (line >= offsetof(PoolHeader, space) / CACHE_LINE &&
				line < POOL_HEADER_SIZE / CACHE_LINE)
				continue;
			medium.dirty[medium.dirty_count - 1] = medium.dirty[medium.fresh_count];
			medium.dirty[medium.fresh_count++] = line;
		}
	}
}

/* Bit i, modulo 64, says whether fresh line i is kept.  Older lines are kept at the given odds. */
static void
show_image(uint64_t fresh_kept, uint64_t older_kept_of_two)
{
	memcpy(medium.image, medium.durable, used_lines() * sizeof(Line));
	for (size_t i = 0; i < medium.dirty_count; i++)
		if (i < medium.fresh_count ? (fresh_kept >> i % 64) & 1
								   : random_below(2) < older_kept_of_two)
			medium.image[medium.dirty[i]] = *current(medium.dirty[i]);
	medium.visit(medium.image->bytes, used_lines() * sizeof(Line));
}

/* Until something has been left out, a run is the same as the one that was checked in full. */
static bool
is_worth_checking(void)
{
	return medium.omitted == NULL || medium.has_omitted;
}

static void
show_images(void)
{
	find_dirty_lines();
	if (!is_worth_checking())
		return;
	if (medium.fresh_count <= EXHAUSTIVE_LINES)
	{
		for (uint64_t kept = 0; kept < UINT64_C(1) << medium.fresh_count; kept++)
			show_image(kept, random_below(3));
		return;
	}
	show_image(UINT64_MAX, 2);
	for (int i = 1; i < SAMPLED_IMAGES; i++)
		show_image(random_word(), random_below(3));
}

void
medium_cut_power(void)
{
	medium.dirty_count = 0;
	if (is_worth_checking())
		show_image(0, 0);
}

static void
write_back(size_t line, uint64_t time, const Line *content)
{
	if (time < medium.durable_time[line])
		return;
	medium.durable[line] = *content;
	medium.durable_time[line] = time;
}

static void
flush(const Flusher *self, const void *address, size_t size, const char *where)
{
	Process *process = (Process *) self;
	size_t offset = (size_t) ((const char *) address - medium.pool->base);

	CHECK(offset + size <= used_lines() * CACHE_LINE);
	if (!reach((Site){where, false}))
		return;
	for (size_t line = offset / CACHE_LINE; line * CACHE_LINE < offset + size; line++)
	{
		if (process->count == process->capacity)
		{
			Flushed *grown =
				test_allocate((process->capacity = 2 * process->count + 64) * sizeof(Flushed));

			if (process->count > 0)
				memcpy(grown, process->flushed, process->count * sizeof(Flushed));
			free(process->flushed);
			process->flushed = grown;
		}
		process->flushed[process->count++] = (Flushed){line, ++medium.time, *current(line)};
	}
}

static void
fence(const Flusher *self, const char *where)
{
	Process *process = (Process *) self;

	if (!reach((Site){where, true}))
		return;
	show_images();
	for (size_t i = 0; i < process->count; i++)
		write_back(process->flushed[i].line, process->flushed[i].time,
				   &process->flushed[i].content);
	process->count = 0;
	for (size_t i = medium.fresh_count; i < medium.dirty_count; i++)
		if (random_below(EVICTION_ODDS) == 0)
			write_back(medium.dirty[i], ++medium.time, current(medium.dirty[i]));
}

void
medium_attach(const Pool *pool, const Site *omitted, ImageVisitor visit)
{
	size_t lines = pool->mapped / CACHE_LINE;

	memset(&medium, 0, sizeof(medium));
	medium.pool = pool;
	medium.omitted = omitted;
	medium.visit = visit;
	medium.durable = memcpy(test_allocate(pool->mapped), pool->base, POOL_HEADER_SIZE);
	medium.seen = test_allocate(pool->mapped);
	medium.image = test_allocate(pool->mapped);
	medium.durable_time = test_allocate(lines * sizeof(uint64_t));
	medium.dirty = test_allocate(lines * sizeof(size_t));
	for (int i = 0; i < MEDIUM_PROCESSES; i++)
		medium.processes[i].flusher = (Flusher){flush, fence};
}

void
medium_detach(void)
{
	free(medium.durable);
	free(medium.seen);
	free(medium.image);
	free(medium.durable_time);
	free(medium.dirty);
	for (int i = 0; i < MEDIUM_PROCESSES; i++)
		free(medium.processes[i].flushed);
}

const Flusher *
medium_flusher(int process)
{
	return &medium.processes[process].flusher;
}

size_t
medium_unfenced(int process)
{
	return medium.processes[process].count;
}

int
medium_sites(const Site **sites)
{
	*sites = medium.sites;
	return medium.site_count;
}
