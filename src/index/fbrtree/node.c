/*
 * Items, and the writing of whole nodes.
 */
#include "index/fbrtree/geometry.h"

PoolStatus
fbr_item_of(const PoolIndex *index, const IndexEntry *entry, double *item, TreeKind *kind)
{
	const FbrShape *shape = index->shape;
	int length = entry->flag ? 1 : fbr_key_length(shape);

	if (entry->prefix != 0 || entry->size != (entry->flag ? 0 : length * sizeof(double)))
		return pool_fail(index->pool, POOL_REJECTED, "a key of %u bytes does not suit the index",
						 entry->size);
	if (entry->flag)
		item[0] = (double) entry->row;
	else
		memcpy(item, entry->body, entry->size);
	memcpy(item + length, &entry->row, sizeof(RowId));
	*kind = entry->flag ? TREE_NULLS : key_tree(item, length, shape->dimensions);
	return POOL_OK;
}

IndexEntry
fbr_entry_of(const Tree *tree, const double *item)
{
	int length = tree->leaf.length;

	if (tree->kind == TREE_NULLS)
		return (IndexEntry){.row = item_row(item, length), .flag = true};
	return (IndexEntry){
		.row = item_row(item, length), .size = (uint32_t) length * sizeof(double), .body = item};
}

void
fbr_node_box(const Tree *tree, const View *view, int level, double *box)
{
	box_clear(box, tree->dimensions);
	FOR_EACH_SLOT(slot, view->live)
		box_add_item(box, tree, level, view_item(view, slot));
}

PoolStatus
fbr_node_write(const Tree *tree, BlockPurpose purpose, int level, const double *const *items,
			   int count, double *parent_item)
{
	const Format *format = format_at(tree, level);
	View view = {.live = slot_bit(count) - 1, .used = count, .stride = format->stride};
	size_t item_size = (size_t) format->stride * sizeof(double);
	PoolOffset offset;

	CORE_ASSERT(count >= 1 && count <= format->slots);
	POOL_TRY(pool_allocate_for(tree->pool, purpose, format->size, &offset));
	view.node = pool_at(tree->pool, offset, format->size);
	if (view.node == NULL)
		return pool_failure(tree->pool);
	for (int slot = 0; slot < count; slot++)
		memcpy(view_item(&view, slot), items[slot], item_size);
	atomic_store_explicit(&view.node->state,
						  view.live | (level == 0 ? STATE_LEAF : 0) |
							  (uint64_t) count << STATE_VERSION_SHIFT,
						  memory_order_relaxed);
	pool_flush(tree->pool, view.node, sizeof(Node) + (size_t) count * item_size);
	fbr_node_box(tree, &view, level, parent_item);
	*item_child(tree, parent_item) = (Child){.link = (Link) (offset / POOL_UNIT)};
	return POOL_OK;
}

/* Readers use vector loads, which C cannot call atomic, so ThreadSanitizer is not told of these. */
__attribute__((no_sanitize("thread"))) void
fbr_store_under_readers(double *to, const void *from, int count)
{
	atomic_thread_fence(memory_order_release);
	for (int i = 0; i < count; i++)
		((volatile uint64_t *) to)[i] = ((const uint64_t *) from)[i];
}
