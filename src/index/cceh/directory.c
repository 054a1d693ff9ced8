/*
 * Changes to the directory.  They run one at a time, under the structure lock.
 */
#include "index/cceh/directory.h"

uint64_t
cceh_last_hash_before(uint64_t end)
{
	uint64_t hash = POSITIONS - 1;

	for (uint64_t bit = UINT64_C(1) << 63; bit >= POSITIONS; bit >>= 1)
		if (position_of(hash | bit) < end)
			hash |= bit;
	return hash;
}

/* A span is a power of two in size, and aligned to it, so its first and end sum up to name it. */
uint64_t
cceh_span_pack(Span span)
{
	return checked_word(span.first + span.end);
}

Span
cceh_span_unpack(uint64_t word)
{
	uint64_t sum = checked_word_value(word);
	uint64_t size = sum & -sum;

	if (word != checked_word(sum) || sum >= 2 * POSITIONS)
		return (Span){0, 0};
	return (Span){(sum - size) / 2, (sum + size) / 2};
}

Span
cceh_stretch_from(const Table *table, uint64_t position, SegmentLink link)
{
	uint64_t step = table_step(table);
	Span stretch = {position, position - position % step + step};

	while (stretch.end < POSITIONS && table_link(table, stretch.end) == link)
		stretch.end += step;
	return stretch;
}

Span
cceh_span_at(const Table *table, uint64_t position, SegmentLink link)
{
	uint64_t size = table_step(table);

	while (size < POSITIONS && table_link(table, position ^ size) == link)
		size *= 2;
	return (Span){position & -size, (position & -size) + size};
}

static void
persist_links(Pool *pool, const Directory *directory, uint64_t first, uint64_t end)
{
	pool_persist(pool, &directory->links[first], (end - first) * sizeof(SegmentLink));
}

static PoolStatus
allocate_directory(Pool *pool, int depth, PoolOffset *offset, Directory **directory)
{
	POOL_TRY(pool_allocate(pool, directory_size(depth), offset));
	*directory = pool_at(pool, *offset, directory_size(depth));
	if (*directory == NULL)
		return pool_failure(pool);
	(*directory)->spare = 0;
	(*directory)->copied = 0;
	return POOL_OK;
}

PoolStatus
cceh_directory_create(Table *table, int depth)
{
	PoolOffset offset;

	POOL_TRY(allocate_directory(table->pool, depth, &offset, &table->directory));
	table->depth = depth;
	table->root = offset + (uint64_t) depth;
	return POOL_OK;
}

PoolStatus
cceh_directory_spare(const Table *table, Directory **spare)
{
	const Directory *directory = table->directory;

	*spare = NULL;
	if (directory->spare == 0 && directory->copied == 0)
		return POOL_OK;
	if (directory->spare % POOL_UNIT != 0 || directory->spare >= POOL_MAX_SIZE ||
		directory->copied > UINT64_C(1) << table->depth)
		return pool_fail(table->pool, POOL_DAMAGED, "the spare directory is out of place");
	*spare = pool_at(table->pool, directory->spare, directory_size(table->depth + 1));
	return *spare != NULL ? POOL_OK : pool_failure(table->pool);
}

static void
copy_doubled(const Table *table, Directory *spare, uint64_t first, uint64_t end)
{
	if (first >= end)
		return;
	for (uint64_t i = first; i < end; i++)
	{
		SegmentLink link = table->directory->links[i];

		atomic_store_explicit(&spare->links[2 * i], link, memory_order_relaxed);
		atomic_store_explicit(&spare->links[2 * i + 1], link, memory_order_relaxed);
	}
	persist_links(table->pool, spare, 2 * first, 2 * end);
}

static void
fill(const Table *table, Directory *spare, Span span, SegmentLink link)
{
	Directory *directory = table->directory;
	uint64_t first = span.first >> (POSITION_BITS - table->depth);
	uint64_t end = span.end >> (POSITION_BITS - table->depth);

	for (uint64_t i = first; i < end; i++)
		atomic_store_explicit(&directory->links[i], link, memory_order_release);
	persist_links(table->pool, directory, first, end);
	if (spare != NULL)
		copy_doubled(table, spare, first, end < directory->copied ? end : directory->copied);
}

void
cceh_directory_fill(const Table *table, Span span, SegmentLink link)
{
	fill(table, NULL, span, link);
}

/* Gives the spare directory up to so many more links, after making it if need be. */
static PoolStatus
extend_spare(const Table *table, uint64_t count)
{
	Directory *directory = table->directory;
	uint64_t left = (UINT64_C(1) << table->depth) - directory->copied;
	uint64_t end = directory->copied + (count < left ? count : left);
	Directory *spare;

	CORE_ASSERT(pool_holds_lock(table->pool, POOL_LOCK_STRUCTURE, 0));
	POOL_TRY(cceh_directory_spare(table, &spare));
	if (spare == NULL)
	{
		PoolOffset offset;

		POOL_TRY(allocate_directory(table->pool, table->depth + 1, &offset, &spare));
		directory->spare = offset;
	}
	copy_doubled(table, spare, directory->copied, end);
	directory->copied = end;
	return POOL_OK;
}

/* Stops as soon as it knows, which for random hashes is after a small part. */
static bool
may_double(const Table *table)
{
	uint64_t wanted = (UINT64_C(1) << table->depth) / CCEH_LINKS_PER_SEGMENT;
	uint64_t segments = 0;

	for (uint64_t at = 0; at < POSITIONS && segments <= wanted; segments++)
		at = cceh_stretch_from(table, at, table_link(table, at)).end;
	return segments > wanted && table->depth < CCEH_MAX_DEPTH;
}

static PoolStatus
double_directory(Table *table)
{
	Table old = *table;

	CORE_ASSERT(pool_holds_lock(table->pool, POOL_LOCK_STRUCTURE, 0));
	CORE_ASSERT(table->depth < CCEH_MAX_DEPTH);
	POOL_TRY(extend_spare(table, UINT64_MAX));

	/* Both directories lead every hash to the same segment, so a crash may leave either. */
	pool_commit_root(table->pool, CCEH_DIRECTORY_ROOT,
					 table->directory->spare + (uint64_t) table->depth + 1);
	POOL_TRY(pool_free(old.pool, table_directory_offset(&old), directory_size(old.depth)));
	return table_load(table);
}

/*
 * Each split writes one segment's worth of the next directory.  That is finished long before it is
 * needed, and doubling is then a single store.
 *
 * A full pool may have no block for a directory and still many for entries.  We then do without:
 * a segment that cannot split overflows into the spill tree.
 */
static PoolStatus
make_room_locked(Table *table, Span span, bool *has_room)
{
	uint64_t share = table->segment_size / (2 * sizeof(SegmentLink));
	PoolStatus status = POOL_OK;

	POOL_TRY(table_load(table));
	*has_room = span_size(span) > table_step(table);
	if (*has_room && UINT64_C(1) << table->depth > share && table->depth < CCEH_MAX_DEPTH)
		status = extend_spare(table, share);
	else if (!*has_room && may_double(table))
	{
		status = double_directory(table);
		*has_room = status == POOL_OK;
	}
	return pool_is_out_of_space(table->pool, status) ? POOL_OK : status;
}

PoolStatus
cceh_directory_make_room(Table *table, Span span, bool *has_room)
{
	PoolStatus status;

	pool_lock(table->pool, POOL_LOCK_STRUCTURE, 0);
	status = make_room_locked(table, span, has_room);
	pool_unlock(table->pool, POOL_LOCK_STRUCTURE, 0);
	return status;
}

static PoolStatus
install_locked(Table *table, Span span, SegmentLink link)
{
	SegmentHead *head = pool_at(table->pool, segment_offset(link), sizeof(SegmentHead));
	Directory *spare;

	CORE_ASSERT(pool_holds_lock(table->pool, POOL_LOCK_STRUCTURE, 0));
	CORE_ASSERT(pool_holds_lock(table->pool, POOL_LOCK_SEGMENT, segment_offset(link)));
	CORE_ASSERT(span.first <= span.end && span.end <= POSITIONS);
	if (head == NULL)
		return pool_failure(table->pool);
	POOL_TRY(table_load(table));
	POOL_TRY(cceh_directory_spare(table, &spare));

	/* If this segment was also the last to be installed, that was with the same span. */
	head->span = cceh_span_pack(span);
	pool_persist(table->pool, &head->span, sizeof(head->span));

	/*
	 * Before this store a crash leaves the directory as it was.  After it, recovery sets whichever
	 * of the span's links are still old.
	 */
	pool_commit_root(table->pool, CCEH_LATEST_ROOT, link);
	fill(table, spare, span, link);
	return POOL_OK;
}

PoolStatus
cceh_install(Table *table, Span span, SegmentLink link)
{
	PoolStatus status;

	pool_lock(table->pool, POOL_LOCK_STRUCTURE, 0);
	status = install_locked(table, span, link);
	pool_unlock(table->pool, POOL_LOCK_STRUCTURE, 0);
	return status;
}

PoolStatus
cceh_latest_installed(const Table *table, Span *span, SegmentLink *link)
{
	const SegmentHead *head;

	*span = (Span){0, 0};
	*link = (SegmentLink) pool_root(table->pool, CCEH_LATEST_ROOT);
	if (*link == 0)
		return POOL_OK;
	head = pool_at(table->pool, segment_offset(*link), sizeof(SegmentHead));
	if (head == NULL)
		return pool_failure(table->pool);
	*span = cceh_span_unpack(head->span);
	if (span_size(*span) < table_step(table))
		return pool_fail(table->pool, POOL_DAMAGED, "the newest segment has an impossible span");
	return POOL_OK;
}
