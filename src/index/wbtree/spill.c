/*
 * Spills: the entries of a root buffer or an inner node are sorted, written as one run, and given
 * to the children as a new list each.  No list of a child is read.  Called by tidy.c.
 */
#include "index/wbtree/change.h"

/* A child that gets nothing still ages, so that it gives up its older runs in time. */
static PoolStatus
give_list(WbChange *change, WbNode *parent, uint32_t slot, const WbList *list)
{
	WbNode child = {.level = (uint8_t) (parent->level - 1)};

	if (parent->children[slot].unit != 0)
	{
		const WbNode *stored = wb_child_node(change->pool, parent, slot);

		if (stored == NULL)
			return pool_failure(change->pool);
		child = *stored;
	}
	if (list->count == 0 && (child.age == 0 || child.age >= change->shape->fanout))
		return POOL_OK;
	if (child.list_count == WB_MAX_LISTS)
		return pool_fail(change->pool, POOL_DAMAGED, "an overfull node is not marked as such");
	if (list->count > 0)
		child.lists[child.list_count++] = *list;
	child.age += child.age < UINT8_MAX;
	return wb_change_write_child(change, &child, &parent->children[slot]);
}

static PoolStatus
deal_to_children(WbChange *change, const WbKey *keys, uint32_t count)
{
	WbNode *node = wb_path_end(&change->path);
	WbList list;

	if (count == 0)
		return POOL_OK;
	POOL_TRY(wb_change_write_run(change, node->level - 1U, keys, count, &list));
	if (node->child_count == 0)
		wb_insert_child(node, 0, WB_LEAST_KEY);
	for (uint32_t slot = 0; slot < node->child_count; slot++, list.first += list.count)
	{
		list.count = count - list.first;
		if (slot + 1 < node->child_count)
			list.count =
				wb_keys_before(keys + list.first, list.count, node->children[slot + 1].least);
		POOL_TRY(give_list(change, node, slot, &list));
	}
	return POOL_OK;
}

static PoolStatus
finish_spill(WbChange *change, WbMerge *merge)
{
	PoolStatus status = deal_to_children(change, merge->sorted, merge->count);

	wb_merge_end(merge);
	return wb_change_finish(change, status);
}

PoolStatus
wb_spill_node(WbChange *change)
{
	WbNode *node = wb_path_end(&change->path);
	WbMerge merge;

	CORE_ASSERT(node->level > 0);
	POOL_TRY(wb_change_merge_lists(change, &node, 1, &merge));
	return finish_spill(change, &merge);
}

/*
 * One store both adds the run to the tree and takes the buffer out of it.  So a reader finds each
 * of these entries in exactly one place, whichever version it has.
 */
PoolStatus
wb_spill_buffer(WbChange *change)
{
	const WbNode *top = &change->path.nodes[0];
	WbBuffer oldest;
	WbMerge merge;

	POOL_TRY(wb_buffer_newest(change->pool, top, &oldest));
	CORE_ASSERT(change->path.depth == 0 && wb_backlog(top, &oldest) > 0);
	while (wb_backlog(top, &oldest) > 0)
		POOL_TRY(wb_buffer_older(top, &oldest));
	POOL_TRY(pool_map_growth(change->pool));
	pool_fetch(change->pool, wb_offset(oldest.unit), oldest.head->size);
	merge = wb_merge_begin(change->pool, oldest.capacity);
	merge.count = wb_copy_live(oldest.keys, wb_buffer_count(&oldest), merge.gathered);
	wb_merge_sort(&merge);
	change->totals.spilled++;
	change->totals.steps = 0;
	POOL_TRY(finish_spill(change, &merge));
	return pool_free(change->pool, wb_offset(oldest.unit), oldest.head->size);
}
