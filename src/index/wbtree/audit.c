/*
 * The walk over all entries, and the survey.  Neither writes anything.
 */
#include "index/wbtree/operations.h"

/* Nothing spills beside a walk, so the tree is one version from its beginning to its end. */
typedef struct Walk
{
	Pool *pool;
	EntryVisitor visit;
	void *context;
} Walk;

static void
show_entries(const Walk *walk, const WbKey *stored, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
	{
		WbKey key = wb_stored_key(&stored[i]);
		IndexEntry entry = wb_entry_of(&key);

		if (!wb_is_dead(&stored[i]))
			walk->visit(walk->context, &entry);
	}
}

static PoolStatus
walk_buffer(void *context, const WbBuffer *buffer)
{
	show_entries(context, buffer->keys, wb_buffer_count(buffer));
	pool_pause(buffer->pool);
	return POOL_OK;
}

static PoolStatus
walk_node(void *context, WbPath *path)
{
	const Walk *walk = context;
	const WbNode *node = wb_path_end(path);

	for (uint32_t i = 0; i < node->list_count; i++)
	{
		WbRun run;

		POOL_TRY(wb_run_open(walk->pool, &node->lists[i], &run));
		wb_run_fetch(&run, run.first, run.end);
		for (uint32_t at = run.first; at < run.end; at += wb_stretch(at, run.end))
		{
			const WbKey *stored = wb_run_at(&run, at);

			if (stored == NULL)
				return pool_failure(walk->pool);
			show_entries(walk, stored, wb_stretch(at, run.end));
		}
	}
	pool_pause(walk->pool);
	return POOL_OK;
}

PoolStatus
wb_walk(PoolIndex *index, EntryVisitor visit, void *context)
{
	Walk walk = {index->pool, visit, context};

	POOL_TRY(wb_visit_buffers(index->pool, walk_buffer, &walk));
	return wb_visit_nodes(index->pool, walk_node, &walk);
}

PoolStatus
wbtree_survey(const PoolIndex *index, WbSurvey *survey)
{
	Pool *pool = index->pool;
	uint32_t unit;
	const WbNode *node = wb_top_node(pool, &unit);
	WbBuffer buffer;

	if (node == NULL)
		return pool_failure(pool);
	POOL_TRY(wb_buffer_newest(pool, node, &buffer));
	*survey = (WbSurvey){.entries = node->totals.entries,
						 .summary_bytes = node->totals.summary_bytes,
						 .height = node->level,
						 .has_work = wb_backlog(node, &buffer) > 0 ||
									 wb_node_need(wb_shape(index), node) != WB_NEEDS_NOTHING};
	for (; buffer.head != NULL; survey->buffers++)
	{
		survey->entries += wb_buffer_count(&buffer);
		POOL_TRY(wb_buffer_older(node, &buffer));
	}
	while (node->child_count > 0)
	{
		node = wb_child_node(pool, node, node->child_count / 2U);
		if (node == NULL)
			return pool_failure(pool);
		survey->lists += node->list_count;
	}
	return POOL_OK;
}
