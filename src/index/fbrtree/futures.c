/*
 * MPR-tree's Algorithms 1 and 2, and how searches, sweeps and recovery meet the lists.
 */
#include "index/fbrtree/futures.h"

#include "index/fbrtree/list.h"
#include "index/fbrtree/operations.h"
#include "index/fbrtree/search.h"
#include "pmem/topology.h"

/* A worker is woken for so many entries in a list.  Fewer can wait for its next round. */
#define ENTRIES_PER_CALL 128

static void
call_worker(PoolIndex *index, uint64_t backlog)
{
	if (index->wants_worker != WORKER_NOW)
		index->wants_worker = backlog >= ENTRIES_PER_CALL ? WORKER_NOW : WORKER_SOON;
}

/* List n belongs to NUMA node n modulo their number. */
static int
own_list(const Tree *tree)
{
	int nodes = topology_node_count();

	return tree->pool->host->epoch_slot % (LIST_COUNT / nodes) * nodes + topology_current_node();
}

static PoolStatus
append(PoolIndex *index, const Tree *tree, int number, const double *item, bool *appended)
{
	int slots = ((const FbrShape *) index->shape)->list_slots;
	double *slot;
	List list;

	CORE_ASSERT(list_is_locked(tree, number));
	POOL_TRY(fbr_list_load(tree, number, &list));
	if (list.block == NULL)
	{
		POOL_TRY(fbr_list_create(tree, number, slots != 0 ? (uint64_t) slots : LIST_SLOTS,
								 number % topology_node_count()));
		POOL_TRY(fbr_list_load(tree, number, &list));
	}
	*appended = list.tail - list.head < list.slots;
	if (!*appended)
		return POOL_OK;
	if (atomic_load(empty_lists(tree)) & slot_bit(number))
		atomic_fetch_and(empty_lists(tree), ~slot_bit(number));

	/* A reader that is still at this slot will find that the head has passed it. */
	slot = list_item(tree, &list, list.tail);
	fbr_store_under_readers(slot, item, tree->leaf.stride);
	pool_persist(tree->pool, slot, (size_t) tree->leaf.stride * sizeof(double));

	/* Before this store a crash leaves the slot free, and after it the entry is in. */
	atomic_store_explicit(&list.block->tail, list.tail + 1, memory_order_release);
	pool_persist(tree->pool, &list.block->tail, sizeof(list.tail));
	if ((list.tail - list.head) % ENTRIES_PER_CALL == 0)
		call_worker(index, list.tail - list.head);
	index->wants_tidy |= list.tail + 1 - list.head == list.slots;
	return POOL_OK;
}

PoolStatus
fbr_futures_insert(PoolIndex *index, const Tree *tree, const double *item)
{
	int number = own_list(tree);
	bool appended = false;
	PoolStatus status;

	list_lock(tree, number);
	status = append(index, tree, number, item, &appended);
	list_unlock(tree, number);

	/* A pool that has no room for a new list may still have room in a leaf. */
	if (status == POOL_SYSTEM_ERROR)
		return fbr_insert(tree, item);
	if (status != POOL_OK || appended)
		return status;

	/* Someone is at work on the pool, or was when the list filled.  Ask again now and then. */
	index->wants_tidy |= mix_word(item_row(item, tree->leaf.length)) % ENTRIES_PER_CALL == 0;
	return fbr_insert(tree, item);
}

/* Nothing here leaves by longjmp, so only a crash parts the inserts from the head's advance. */
static PoolStatus
move_group(const Tree *tree, const List *list, uint64_t end)
{
	PoolStatus status = POOL_OK;
	uint64_t position = list->head;

	for (; position < end; position++)
	{
		const double *item = list_item(tree, list, position);

		if (item_row(item, tree->leaf.length) != 0)
			status = fbr_insert(tree, item);
		if (status != POOL_OK)
			break;
	}
	fbr_list_advance(tree, list, position);
	return status;
}

/* Moves what the list held when this began. */
static PoolStatus
evaluate_list(PoolIndex *index, const Tree *tree, int number)
{
	PoolStatus status;
	uint64_t end;
	List list;

	POOL_TRY(fbr_list_load(tree, number, &list));
	end = list.tail;
	for (uint64_t next = list.head; next < end && list.head < list.tail;)
	{
		next = end - next > MOVE_GROUP ? next + MOVE_GROUP : end;
		POOL_TRY(move_group(tree, &list, next < list.tail ? next : list.tail));
		pool_pause(tree->pool);
		POOL_TRY(fbr_list_load(tree, number, &list));
	}

	list_lock(tree, number);
	status = fbr_list_load(tree, number, &list);
	if (status == POOL_OK && list.head == list.tail)
		atomic_fetch_or(empty_lists(tree), slot_bit(number));
	else
		call_worker(index, list.tail - list.head);
	list_unlock(tree, number);
	return status;
}

static uint64_t
lists_in_use(const Tree *tree)
{
	return has_lists(tree) ? ~atomic_load(empty_lists(tree)) : 0;
}

PoolStatus
fbr_futures_evaluate(PoolIndex *index, const Tree *tree)
{
	int home = topology_bound_node();

	FOR_EACH_SLOT(number, lists_in_use(tree))
		if (home == TOPOLOGY_UNBOUND || (int) number % topology_node_count() == home)
			POOL_TRY(evaluate_list(index, tree, (int) number));
	return POOL_OK;
}

/* Copies the matches among items that lie in a row, without counting them in. */
static uint32_t
copy_matches(const Tree *tree, const double *items, uint64_t matches, Listed *listed)
{
	size_t size = (size_t) tree->leaf.stride * sizeof(double);
	char *copies = array_reserve(&listed->items, tree->pool->host,
								 (listed->count + (size_t) __builtin_popcountll(matches)) * size);
	uint32_t count = listed->count;

	FOR_EACH_SLOT(slot, matches)
	{
		const double *copy = memcpy(copies + count * size, items + slot * tree->leaf.stride, size);

		count += item_row(copy, tree->leaf.length) != 0;
	}
	return count;
}

static void
read_list(const Tree *tree, const List *list, const double *least, const double *most,
		  Listed *listed)
{
	for (uint64_t position = list->head; position < list->tail;)
	{
		const double *items = list_item(tree, list, position);
		uint64_t adjacent = list->slots - position % list->slots;
		uint64_t head;
		uint32_t count;

		adjacent = adjacent < MASK_BITS ? adjacent : MASK_BITS;
		adjacent = adjacent < list->tail - position ? adjacent : list->tail - position;
		count = copy_matches(
			tree, items, fbr_items_within(items, (int) adjacent, tree->leaf.length, least, most),
			listed);

		/* Slots behind the head may have been reused, but their entries are in the tree. */
		atomic_thread_fence(memory_order_acquire);
		head = atomic_load(&list->block->head);
		if (head <= position)
			listed->count = count;
		position = head <= position ? position + adjacent : head;
	}
}

PoolStatus
fbr_futures_read(const Tree *tree, const double *least, const double *most, Listed *listed)
{
	listed->count = 0;
	FOR_EACH_SLOT(number, lists_in_use(tree))
	{
		List list;

		POOL_TRY(fbr_list_load(tree, (int) number, &list));
		read_list(tree, &list, least, most, listed);
	}
	return POOL_OK;
}

/* No head moves beside a sweep, so no slot that it looks at is reused. */
PoolStatus
fbr_futures_sweep(const Tree *tree, IndexSweep *sweep)
{
	FOR_EACH_SLOT(number, lists_in_use(tree))
	{
		List list;

		POOL_TRY(fbr_list_load(tree, (int) number, &list));
		sweep->bytes_read += list_size(tree, list.tail - list.head);
		for (uint64_t position = list.head; position < list.tail; position++)
		{
			double *item = list_item(tree, &list, position);
			RowId row = item_row(item, tree->leaf.length);

			if (row == 0 || !sweep->is_doomed(sweep, row))
			{
				sweep->kept += row != 0;
				continue;
			}

			/* A crash before this store leaves the entry in, and one after it leaves it out. */
			fbr_store_under_readers(item + tree->leaf.length, &(RowId){0}, 1);
			pool_persist(tree->pool, item + tree->leaf.length, sizeof(RowId));
			sweep->removed++;
		}
	}
	return POOL_OK;
}

static PoolStatus
mark_directory(const Tree *tree, PoolMarks *marks)
{
	return marks_add(marks, link_offset((Link) pool_root(tree->pool, ROOT_FUTURES)),
					 sizeof(Directory));
}

static PoolStatus
mark_list(const Tree *tree, PoolMarks *marks, int number, List *list)
{
	POOL_TRY(fbr_list_load(tree, number, list));
	if (list->block == NULL)
		return POOL_OK;
	return marks_add(marks, link_offset(list->link), list_size(tree, list->slots));
}

/* Entries are moved in order, so those that a crash left in both places are the list's first. */
static PoolStatus
drop_moved(const Tree *tree, const List *list)
{
	uint64_t position = list->head;

	for (bool moved = true; position < list->tail; position++)
	{
		const double *item = list_item(tree, list, position);

		if (item_row(item, tree->leaf.length) != 0)
			POOL_TRY(fbr_tree_holds(tree, item, &moved));
		if (!moved)
			break;
	}
	if (position > list->head)
		fbr_list_advance(tree, list, position);
	return POOL_OK;
}

PoolStatus
fbr_futures_recover(const Tree *tree, PoolMarks *marks)
{
	if (!has_lists(tree))
		return POOL_OK;
	POOL_TRY(mark_directory(tree, marks));
	for (int number = 0; number < LIST_COUNT; number++)
	{
		List list;

		POOL_TRY(mark_list(tree, marks, number, &list));
		POOL_TRY(drop_moved(tree, &list));
	}
	return POOL_OK;
}

PoolStatus
fbr_futures_verify(const Tree *tree, PoolMarks *marks, EntryVisitor visit, void *context)
{
	if (!has_lists(tree))
		return POOL_OK;
	POOL_TRY(mark_directory(tree, marks));
	for (int number = 0; number < LIST_COUNT; number++)
	{
		List list;

		POOL_TRY(mark_list(tree, marks, number, &list));
		if (list.head < list.tail && !(lists_in_use(tree) & slot_bit(number)))
			return pool_fail(tree->pool, POOL_DAMAGED, "a writer's list is hidden from searches");
		for (uint64_t position = list.head; position < list.tail; position++)
		{
			IndexEntry entry = fbr_entry_of(tree, list_item(tree, &list, position));

			if (entry.row == 0)
				continue;
			POOL_TRY(fbr_verify_item(tree, entry.body));
			visit(context, &entry);
		}
	}
	return POOL_OK;
}
