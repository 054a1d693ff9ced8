/*
 * Commits a new version of the tree, and collects the garbage; see change.h.
 *
 * Several nodes have lists in one run.  The paper counts the references to each.  We store no such
 * count, which would be a scattered write and a second thing to commit.  A run's users are
 * neighbours on one level, so a change that gives up a list just looks at those.
 *
 * Extents are freed one by one.  If a run stayed whole until its last user had gone, a sweep on a
 * full disk would need room for a whole family of leaves before it freed anything.
 */
#include "index/wbtree/change.h"

#include <inttypes.h>

PoolStatus
wb_change_begin(WbChange *change, const PoolIndex *index, BlockPurpose purpose)
{
	change->index = index;
	change->pool = index->pool;
	change->shape = wb_shape(index);
	change->purpose = purpose;
	change->bytes_written = 0;
	change->fresh.node_count = change->fresh.list_count = 0;
	change->retired.node_count = change->retired.list_count = 0;

	/* Old blocks are freed after the commit, when it is too late to fail to map them. */
	POOL_TRY(pool_map_growth(change->pool));
	POOL_TRY(wb_path_begin(&change->path, change->pool));
	change->totals = change->path.nodes[0].totals;
	change->totals.steps++;
	return POOL_OK;
}

static void
add_node(WbBlockSet *set, uint32_t unit)
{
	CORE_ASSERT(set->node_count < WB_MOST_CHANGED_NODES);
	if (unit != 0)
		set->nodes[set->node_count++] = unit;
}

static void
add_list(WbBlockSet *set, const WbRun *run, const WbList *list)
{
	CORE_ASSERT(set->list_count < 2 * WB_MAX_LISTS);
	set->lists[set->list_count++] = (WbListBlocks){*list, wb_blocks_of_list(run, list)};
}

static PoolStatus
free_blocks(Pool *pool, const WbBlockSet *set)
{
	for (uint32_t i = 0; i < set->list_count; i++)
	{
		WbRun run;

		POOL_TRY(wb_run_open(pool, &set->lists[i].list, &run));
		POOL_TRY(wb_run_free(&run, set->lists[i].blocks));
	}
	for (uint32_t i = 0; i < set->node_count; i++)
		POOL_TRY(pool_free(pool, wb_offset(set->nodes[i]), sizeof(WbNode)));
	return POOL_OK;
}

static PoolStatus
gather_list(const WbRun *run, WbMerge *merge)
{
	for (uint32_t at = run->first; at < run->end; at += wb_stretch(at, run->end))
	{
		const WbKey *stored = wb_run_at(run, at);

		if (stored == NULL)
			return pool_failure(run->pool);
		merge->count +=
			wb_copy_live(stored, wb_stretch(at, run->end), merge->gathered + merge->count);
	}
	return POOL_OK;
}

PoolStatus
wb_change_merge_lists(WbChange *change, WbNode *const *nodes, int node_count, WbMerge *merge)
{
	WbRun runs[2 * WB_MAX_LISTS];
	uint32_t run_count = 0;
	uint64_t keys = 0;
	PoolStatus status = POOL_OK;

	CORE_ASSERT(node_count <= 2);
	for (int i = 0; i < node_count; i++)
	{
		keys += wb_node_keys(nodes[i]);
		for (uint32_t list = 0; list < nodes[i]->list_count; list++, run_count++)
		{
			POOL_TRY(wb_run_open(change->pool, &nodes[i]->lists[list], &runs[run_count]));
			wb_run_fetch(&runs[run_count], runs[run_count].first, runs[run_count].end);
			add_list(&change->retired, &runs[run_count], &nodes[i]->lists[list]);
		}
		nodes[i]->list_count = nodes[i]->age = 0;
	}
	if (keys > WB_MAX_RUN_KEYS)
		return pool_fail(change->pool, POOL_DAMAGED, "a node has %" PRIu64 " entries", keys);
	change->totals.entries -= keys;
	*merge = wb_merge_begin(change->pool, (uint32_t) keys);
	for (uint32_t i = 0; i < run_count && status == POOL_OK; i++)
		status = gather_list(&runs[i], merge);
	if (status == POOL_OK)
		wb_merge_sort(merge);
	else
		wb_merge_end(merge);
	return status;
}

PoolStatus
wb_change_write_run(WbChange *change, uint32_t level, const WbKey *keys, uint32_t count,
					WbList *list)
{
	WbRun run;

	POOL_TRY(wb_run_write(change->index, change->purpose, level, keys, count, list));
	POOL_TRY(wb_run_open(change->pool, list, &run));
	add_list(&change->fresh, &run, list);
	change->totals.entries += count;
	change->totals.summary_bytes += wb_run_summary_size(&run);
	change->bytes_written += count * sizeof(WbKey) + wb_run_summary_size(&run);
	return POOL_OK;
}

PoolStatus
wb_change_write_child(WbChange *change, const WbNode *node, WbChild *child)
{
	add_node(&change->retired, child->unit);
	POOL_TRY(wb_node_write(change->index, change->purpose, node, child));
	add_node(&change->fresh, child->unit);
	change->bytes_written += POOL_UNIT;
	return POOL_OK;
}

void
wb_change_remove_child(WbChange *change, WbNode *parent, uint32_t slot)
{
	WbChild *child = &parent->children[slot];

	add_node(&change->retired, child->unit);
	memmove(child, child + 1, (--parent->child_count - slot) * sizeof(WbChild));
}

WbChild *
wb_insert_child(WbNode *parent, uint32_t slot, WbKey least)
{
	WbChild *child = &parent->children[slot];

	CORE_ASSERT(parent->child_count < WB_MAX_CHILDREN && slot <= parent->child_count);
	memmove(child + 1, child, (parent->child_count++ - slot) * sizeof(WbChild));
	*child = (WbChild){.least = least};
	return child;
}

/* Takes what another list needs out of the blocks of the open one, if both are in one run. */
static void
spare_for_list(const WbRun *run, const WbList *other, WbRunBlocks *blocks)
{
	WbRunBlocks needed;

	if (other->run != run->unit)
		return;
	needed = wb_blocks_of_list(run, other);
	blocks->has_summary = false;
	if (other->first < run->first && needed.end > blocks->first)
		blocks->first = needed.end;
	if (other->first >= run->first && needed.first < blocks->end)
		blocks->end = needed.first;
}

static PoolStatus
spare_for_subtree(const WbRun *run, const WbNode *node, WbRunBlocks *blocks)
{
	uint32_t last;

	for (uint32_t i = 0; i < node->list_count; i++)
		spare_for_list(run, &node->lists[i], blocks);
	if (node->level <= run->head->level || node->child_count == 0)
		return POOL_OK;
	last = wb_slot_of(node, run->head->greatest);
	for (uint32_t slot = wb_slot_of(node, run->head->least); slot <= last; slot++)
	{
		const WbNode *child = wb_child_node(run->pool, node, slot);

		if (child == NULL)
			return pool_failure(run->pool);
		POOL_TRY(spare_for_subtree(run, child, blocks));
	}
	return POOL_OK;
}

/* Leaves only those blocks retired that the new version does not use, and each of them once. */
static PoolStatus
spare_blocks_in_use(WbChange *change)
{
	WbListBlocks *end = change->retired.lists + change->retired.list_count;

	for (WbListBlocks *retired = change->retired.lists; retired < end; retired++)
	{
		WbRun run;

		POOL_TRY(wb_run_open(change->pool, &retired->list, &run));
		POOL_TRY(spare_for_subtree(&run, &change->path.nodes[0], &retired->blocks));
		for (const WbListBlocks *later = retired + 1; later < end; later++)
			spare_for_list(&run, &later->list, &retired->blocks);
		if (retired->blocks.has_summary)
			change->totals.summary_bytes -= wb_run_summary_size(&run);
	}
	return POOL_OK;
}

static PoolStatus
write_path(WbChange *change, WbChild *top)
{
	WbPath *path = &change->path;

	for (; path->depth > 0; path->depth--)
	{
		const WbNode *node = wb_path_end(path);
		WbNode *parent = &path->nodes[path->depth - 1];
		uint32_t slot = path->slots[path->depth];

		if (node->list_count == 0 && node->child_count == 0)
			wb_change_remove_child(change, parent, slot);
		else
			POOL_TRY(wb_change_write_child(change, node, &parent->children[slot]));
	}
	POOL_TRY(spare_blocks_in_use(change));
	path->nodes[0].totals = change->totals;
	if (path->nodes[0].child_count == 0)
		path->nodes[0].level = 1;
	return wb_change_write_child(change, &path->nodes[0], top);
}

PoolStatus
wb_change_finish(WbChange *change, PoolStatus status)
{
	WbChild top = {.unit = change->path.units[0]};

	if (status == POOL_OK)
		status = write_path(change, &top);
	if (status == POOL_OK)
		wb_commit_top(change->pool, top.unit);
	POOL_TRY(free_blocks(change->pool, status == POOL_OK ? &change->retired : &change->fresh));
	return status;
}
