/*
 * Writes, opens and frees runs; see run.h.  Searching one is in seek.c.
 */
#include "index/wbtree/run.h"

#include <inttypes.h>

#define MAX_EXTENT_SHIFT 10

static uint32_t
extent_count(const WbRunHead *head)
{
	return ((wb_run_groups(head) - 1) >> head->extent_shift) + 1;
}

/* Only the last extent may be short. */
static uint64_t
extent_size(const WbRunHead *head, uint32_t extent)
{
	uint32_t whole = 1U << head->extent_shift;
	uint32_t rest = wb_run_groups(head) - extent * whole;

	return (rest < whole ? rest : whole) * sizeof(WbGroup);
}

static uint64_t
first_hashes_start(const WbRunHead *head)
{
	return sizeof(WbRunHead) + (uint64_t) head->filter_lines * CACHE_LINE;
}

static uint64_t
extents_start(const WbRunHead *head)
{
	return first_hashes_start(head) + wb_run_groups(head) * sizeof(uint64_t);
}

static uint64_t
summary_size(const WbRunHead *head)
{
	return extents_start(head) + extent_count(head) * sizeof(uint32_t);
}

uint64_t
wb_run_summary_size(const WbRun *run)
{
	return summary_size(run->head);
}

static bool
is_list_of(const WbList *list, const WbRunHead *head)
{
	return head->count <= WB_MAX_RUN_KEYS && head->extent_shift <= MAX_EXTENT_SHIFT &&
		   head->filter_lines > 0 && head->filter_lines <= head->count &&
		   list->filter_lines == head->filter_lines && list->count > 0 &&
		   (uint64_t) list->first + list->count <= head->count;
}

PoolStatus
wb_run_open(Pool *pool, const WbList *list, WbRun *run)
{
	PoolOffset offset = wb_offset(list->run);
	const WbRunHead *head = pool_at_unchanging(pool, offset, sizeof(WbRunHead));
	const char *summary;

	if (head == NULL)
		return pool_failure(pool);
	if (!is_list_of(list, head))
		return pool_fail(pool, POOL_DAMAGED, "run %" PRIu64 " does not hold its list", offset);
	summary = pool_at_unchanging(pool, offset, summary_size(head));
	if (summary == NULL)
		return pool_failure(pool);
	*run = (WbRun){.pool = pool,
				   .head = head,
				   .first_hashes = (const uint64_t *) (summary + first_hashes_start(head)),
				   .extents = (const uint32_t *) (summary + extents_start(head)),
				   .unit = list->run,
				   .first = list->first,
				   .end = list->first + list->count};
	return POOL_OK;
}

void
wb_run_fetch(const WbRun *run, uint32_t from, uint32_t end)
{
	uint32_t extent_keys = WB_GROUP_KEYS << run->head->extent_shift;

	while (from < end)
	{
		uint32_t boundary = (from / extent_keys + 1) * extent_keys;
		uint32_t stop = boundary < end ? boundary : end;
		PoolOffset start = wb_run_offset(run, from);

		pool_fetch(run->pool, start, wb_run_offset(run, stop - 1) + sizeof(WbKey) - start);
		from = stop;
	}
}

WbRunBlocks
wb_blocks_of_list(const WbRun *run, const WbList *list)
{
	uint32_t extent_keys = WB_GROUP_KEYS << run->head->extent_shift;

	return (WbRunBlocks){.first = list->first / extent_keys,
						 .end = (list->first + list->count - 1) / extent_keys + 1,
						 .has_summary = true};
}

PoolStatus
wb_run_free(const WbRun *run, WbRunBlocks blocks)
{
	for (uint32_t i = blocks.first; i < blocks.end; i++)
		POOL_TRY(pool_free(run->pool, wb_offset(run->extents[i]), extent_size(run->head, i)));
	if (!blocks.has_summary)
		return POOL_OK;
	return pool_free(run->pool, wb_offset(run->unit), summary_size(run->head));
}

PoolStatus
wb_run_mark(const WbRun *run, WbRunBlocks blocks, PoolMarks *marks)
{
	for (uint32_t i = blocks.first; i < blocks.end; i++)
		POOL_TRY(marks_add(marks, wb_offset(run->extents[i]), extent_size(run->head, i)));
	if (!blocks.has_summary)
		return POOL_OK;
	return marks_add(marks, wb_offset(run->unit), summary_size(run->head));
}

static uint32_t
count_hashes(const WbKey *keys, uint32_t count)
{
	uint32_t hashes = 1;

	for (uint32_t i = 1; i < count; i++)
		hashes += keys[i].hash != keys[i - 1].hash;
	return hashes;
}

/* Fills in all but the extents' units. */
static void
write_summary(char *summary, const WbRunHead *head, const WbKey *keys)
{
	WbFilterLine *filter = (WbFilterLine *) (summary + sizeof(WbRunHead));
	uint64_t *first_hashes = (uint64_t *) (summary + first_hashes_start(head));
	uint32_t lines = head->filter_lines;
	uint32_t count = head->count;

	wb_fill_block(summary, head, sizeof(WbRunHead));
	memset(filter, 0, lines * sizeof(WbFilterLine));
	for (uint32_t i = 0; i < count; i++)
		wb_filter_add(&filter[wb_filter_line_of(keys[i].hash, lines)], keys[i].hash);
	for (uint32_t i = 0; i < count; i += WB_GROUP_KEYS)
		*first_hashes++ = keys[i].hash;
}

static PoolStatus
write_extent(Pool *pool, BlockPurpose purpose, const WbRunHead *head, uint32_t extent,
			 const WbKey *keys, uint32_t *unit)
{
	uint64_t size = extent_size(head, extent);
	WbGroup *groups = wb_take_block(pool, purpose, size, unit);
	uint32_t position = (extent << head->extent_shift) * WB_GROUP_KEYS;

	if (groups == NULL)
		return pool_failure(pool);
	for (uint32_t i = 0; i < size / sizeof(WbGroup); i++, position += WB_GROUP_KEYS)
		memcpy(groups[i].keys, keys + position, wb_stretch(position, head->count) * sizeof(WbKey));
	pool_flush(pool, groups, size);
	return POOL_OK;
}

PoolStatus
wb_run_write(const PoolIndex *index, BlockPurpose purpose, uint32_t level, const WbKey *keys,
			 uint32_t count, WbList *list)
{
	Pool *pool = index->pool;
	WbRunHead head = {.count = count,
					  .filter_lines = wb_filter_lines(count_hashes(keys, count)),
					  .extent_shift = wb_shape(index)->extent_shift,
					  .level = level,
					  .least = keys[0],
					  .greatest = keys[count - 1]};
	uint32_t unit = 0;
	char *summary = wb_take_block(pool, purpose, summary_size(&head), &unit);
	uint32_t *extents;

	CORE_ASSERT(count > 0 && count <= WB_MAX_RUN_KEYS);
	if (summary == NULL)
		return pool_failure(pool);
	extents = (uint32_t *) (summary + extents_start(&head));
	for (uint32_t i = 0; i < extent_count(&head); i++)
	{
		PoolStatus status = write_extent(pool, purpose, &head, i, keys, &extents[i]);

		if (status == POOL_OK)
			continue;
		POOL_TRY(
			wb_run_free(&(WbRun){.pool = pool, .head = &head, .extents = extents, .unit = unit},
						(WbRunBlocks){.end = i, .has_summary = true}));
		return status;
	}
	write_summary(summary, &head, keys);
	pool_flush(pool, summary, summary_size(&head));
	*list = (WbList){.run = unit, .filter_lines = head.filter_lines, .count = count};
	return POOL_OK;
}
