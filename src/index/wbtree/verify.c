/*
 * Recovery and the verifier, which both mark every block in use.
 *
 * Every change is committed by one store, so a crash leaves nothing half done.  Recovery only has
 * to make the root buffers' chains again.
 */
#include <inttypes.h>

#include "index/wbtree/operations.h"

typedef struct Marker
{
	const PoolIndex *index;
	PoolMarks *marks;
	PoolMarks met; /* the first unit of summaries and extents, since lists share them */
	bool verifies;
	WbTotals claimed;
	WbTotals found;
} Marker;

static PoolStatus
require(const Marker *marker, bool holds, uint32_t unit, const char *fault)
{
	if (holds)
		return POOL_OK;
	return pool_fail(marker->index->pool, POOL_DAMAGED, "block %" PRIu64 " has %s", wb_offset(unit),
					 fault);
}

static bool
has_row(const WbKey *stored)
{
	return wb_row(stored) != 0;
}

/* Each live entry must be in the chain of its hash.  A chain cannot loop, or meet another. */
static PoolStatus
verify_buffer(const Marker *marker, const WbBuffer *buffer)
{
	uint32_t count = buffer->head->count;
	uint32_t unchained = 0;

	POOL_TRY(require(marker, count <= buffer->capacity, buffer->unit, "too many entries"));
	for (uint32_t i = 0; i < count; i++)
	{
		POOL_TRY(
			require(marker, has_row(&buffer->keys[i]), buffer->unit, "an entry without a row"));
		unchained += !wb_is_dead(&buffer->keys[i]);
	}
	for (_Atomic WbLink *chain = buffer->chains; chain < buffer->chains + buffer->chain_count;
		 chain++)
	{
		WbLink link = *chain;

		for (uint32_t bound = count; link != 0;
			 link = (WbLink) (buffer->keys[bound].tail >> WB_LINK_SHIFT))
		{
			POOL_TRY(require(
				marker, link <= bound && wb_chain_of(buffer, buffer->keys[link - 1].hash) == chain,
				buffer->unit, "a wrong link in a chain"));
			bound = link - 1U;
			unchained -= !wb_is_dead(&buffer->keys[bound]);
		}
	}
	return require(marker, unchained == 0, buffer->unit, "an entry that is in no chain");
}

static PoolStatus
mark_buffer(void *context, const WbBuffer *buffer)
{
	Marker *marker = context;

	POOL_TRY(marks_add(marker->marks, wb_offset(buffer->unit), buffer->head->size));
	buffer->pool->host->check_interrupts();
	if (marker->verifies)
		return verify_buffer(marker, buffer);
	wb_buffer_relink(buffer);
	return POOL_OK;
}

/* "last" is the key before the group or the run's least, and then the group's last. */
static PoolStatus
verify_group(const Marker *marker, const WbRun *run, uint32_t start, WbKey *last)
{
	const WbFilterLine *filter = (const WbFilterLine *) (run->head + 1);
	const WbKey *stored = wb_run_at(run, start);

	if (stored == NULL)
		return pool_failure(run->pool);
	POOL_TRY(require(marker, stored->hash == run->first_hashes[start / WB_GROUP_KEYS], run->unit,
					 "a wrong hash in its offset index"));
	for (uint32_t i = 0; i < wb_stretch(start, run->head->count); i++)
	{
		WbKey key = wb_stored_key(&stored[i]);
		WbFilterLine pattern = wb_filter_pattern(key.hash);
		uint32_t line = wb_filter_line_of(key.hash, run->head->filter_lines);

		POOL_TRY(require(marker,
						 has_row(&key) &&
							 (start + i == 0 ? wb_equal(*last, key) : wb_precedes(*last, key)),
						 run->unit, "entries out of order"));
		POOL_TRY(require(marker, wb_filter_passes(&filter[line], &pattern), run->unit,
						 "a filter that hides an entry"));
		*last = key;
	}
	return POOL_OK;
}

/* Whole groups, since a search may look at the list's neighbours in them. */
static PoolStatus
verify_groups(const Marker *marker, const WbRun *run)
{
	WbKey greatest = run->head->greatest;
	WbKey last = run->head->least;

	wb_run_fetch(run, run->first, run->end);
	for (uint32_t group = wb_first_group(run); group < wb_end_group(run); group++)
		POOL_TRY(verify_group(marker, run, group * WB_GROUP_KEYS, &last));
	return require(marker,
				   wb_end_group(run) == wb_run_groups(run->head) ? wb_equal(last, greatest)
																 : wb_precedes(last, greatest),
				   run->unit, "a wrong last key");
}

static PoolStatus
verify_list(const Marker *marker, WbRun *run, WbPath *path)
{
	WbRange range = wb_path_range(path);
	WbKey first;
	WbKey last;

	POOL_TRY(verify_groups(marker, run));
	POOL_TRY(wb_run_key(run, run->first, &first));
	POOL_TRY(wb_run_key(run, run->end - 1, &last));
	return require(marker,
				   run->head->level == wb_path_end(path)->level &&
					   !wb_precedes(first, range.least) && wb_precedes(last, range.bound),
				   path->units[path->depth], "a list that belongs to another node");
}

static bool
has_met(const Marker *marker, uint32_t unit)
{
	return unit < marker->met.units && marks_include(&marker->met, unit);
}

/* A run's lists are met in order, so only the first extent of one can have been marked before. */
static PoolStatus
mark_list(Marker *marker, WbPath *path, const WbList *list)
{
	WbRunBlocks blocks;
	WbRun run;

	POOL_TRY(wb_run_open(marker->index->pool, list, &run));
	blocks = wb_blocks_of_list(&run, list);
	blocks.has_summary = !has_met(marker, run.unit);
	blocks.first += !blocks.has_summary && has_met(marker, run.extents[blocks.first]);
	POOL_TRY(wb_run_mark(&run, blocks, marker->marks));
	if (blocks.first < blocks.end)
		POOL_TRY(marks_add(&marker->met, wb_offset(run.extents[blocks.end - 1]), POOL_UNIT));
	if (blocks.has_summary)
	{
		POOL_TRY(marks_add(&marker->met, wb_offset(run.unit), POOL_UNIT));
		marker->found.summary_bytes += wb_run_summary_size(&run);
	}
	marker->found.entries += list->count;
	return marker->verifies ? verify_list(marker, &run, path) : POOL_OK;
}

static PoolStatus
verify_node(const Marker *marker, WbPath *path)
{
	const WbNode *node = wb_path_end(path);
	uint32_t unit = path->units[path->depth];
	WbRange range = wb_path_range(path);

	POOL_TRY(require(marker,
					 wb_precedes(range.least, range.bound) && range.least.tail <= WB_LAST_TAIL,
					 unit, "an impossible range"));
	if (path->depth == 0)
		return require(marker, node->list_count == 0 && node->age == 0, unit,
					   "lists, but is the top");
	return require(marker,
				   path->nodes[path->depth - 1].children[path->slots[path->depth]].need ==
					   wb_node_need(wb_shape(marker->index), node),
				   unit, "another need than its parent says");
}

static PoolStatus
mark_node(void *context, WbPath *path)
{
	Marker *marker = context;
	const WbNode *node = wb_path_end(path);

	POOL_TRY(marks_add(marker->marks, wb_offset(path->units[path->depth]), sizeof(WbNode)));
	marker->index->pool->host->check_interrupts();
	if (path->depth == 0)
		marker->claimed = node->totals;
	if (marker->verifies)
		POOL_TRY(verify_node(marker, path));
	for (uint32_t i = 0; i < node->list_count; i++)
		POOL_TRY(mark_list(marker, path, &node->lists[i]));
	return POOL_OK;
}

static PoolStatus
mark_all(const PoolIndex *index, PoolMarks *marks, bool verifies)
{
	Marker marker = {.index = index, .marks = marks, .verifies = verifies};
	PoolStatus status;

	POOL_TRY(wb_visit_buffers(index->pool, mark_buffer, &marker));
	marks_begin(&marker.met, index->pool);
	status = wb_visit_nodes(index->pool, mark_node, &marker);
	marks_end(&marker.met);
	POOL_TRY(status);
	return require(&marker,
				   marker.found.entries == marker.claimed.entries &&
					   marker.found.summary_bytes == marker.claimed.summary_bytes,
				   (uint32_t) pool_root(index->pool, WB_ROOT_TOP), "wrong totals");
}

PoolStatus
wb_recover(PoolIndex *index, PoolMarks *marks)
{
	WbProgress progress;

	POOL_TRY(mark_all(index, marks, false));
	POOL_TRY(wb_progress(index->pool, wb_shape(index), &progress));
	if (progress.has_work)
		pool_request_tidy(index->pool);
	return POOL_OK;
}

PoolStatus
wb_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	POOL_TRY(mark_all(index, marks, true));
	return wb_walk(index, visit, context);
}
