/*
 * Finding, making and shortening a writer's list.
 */
#include "index/fbrtree/list.h"

#include "index/fbrtree/change.h"
#include "pmem/topology.h"

static Directory *
directory_of(const Tree *tree)
{
	return pool_at(tree->pool, link_offset((Link) pool_root(tree->pool, ROOT_FUTURES)),
				   sizeof(Directory));
}

static PoolStatus
load_counters(const Tree *tree, List *list)
{
	uint64_t head;

	/* The tail first: the head may then have passed it, but cannot lie a whole ring behind. */
	list->tail = atomic_load(&list->block->tail);
	head = atomic_load(&list->block->head);
	list->head = head < list->tail ? head : list->tail;
	if (list->tail - list->head > list->slots || head > atomic_load(&list->block->tail) ||
		list->tail > INT64_MAX)
		return pool_fail(tree->pool, POOL_DAMAGED, "a writer's list has impossible counters");
	return POOL_OK;
}

PoolStatus
fbr_list_load(const Tree *tree, int number, List *list)
{
	const Directory *directory;

	CORE_ASSERT(number >= 0 && number < LIST_COUNT);
	*list = (List){.number = number};
	if (!has_lists(tree))
		return POOL_OK;
	directory = directory_of(tree);
	if (directory == NULL)
		return pool_failure(tree->pool);
	if (directory->list_count != LIST_COUNT)
		return pool_fail(tree->pool, POOL_DAMAGED, "the directory of lists has an impossible size");
	list->link = atomic_load(&directory->lists[number]);
	if (list->link == 0)
		return POOL_OK;
	list->block = pool_at(tree->pool, link_offset(list->link), sizeof(ListBlock));
	if (list->block == NULL)
		return pool_failure(tree->pool);
	list->slots = list->block->slots;
	if (list->slots == 0 || list->slots > LIST_SLOTS)
		return pool_fail(tree->pool, POOL_DAMAGED, "a writer's list has an impossible size");
	list->block = pool_at(tree->pool, link_offset(list->link), list_size(tree, list->slots));
	return list->block == NULL ? pool_failure(tree->pool) : load_counters(tree, list);
}

/* Gives a block that is zero past its PoolBlock, or NULL. */
static void *
allocate_zeroed(Pool *pool, uint64_t size, Link *link)
{
	PoolOffset offset;
	PoolBlock *block;

	if (pool_allocate(pool, size, &offset) != POOL_OK)
		return NULL;
	block = pool_at(pool, offset, size);
	if (block != NULL)
		memset(block + 1, 0, size - sizeof(PoolBlock));
	*link = (Link) (offset / POOL_UNIT);
	return block;
}

static PoolStatus
create_directory(Pool *pool)
{
	Link link;
	Directory *directory = allocate_zeroed(pool, sizeof(Directory), &link);

	if (directory == NULL)
		return pool_failure(pool);
	directory->list_count = LIST_COUNT;
	pool_persist(pool, directory, sizeof(Directory));

	/* Before this store a crash leaves no directory, and after it one without lists. */
	pool_commit_root(pool, ROOT_FUTURES, link);
	return POOL_OK;
}

PoolStatus
fbr_list_create(const Tree *tree, int number, uint64_t slots, int node)
{
	Pool *pool = tree->pool;
	PoolStatus status;
	Directory *directory;
	ListBlock *block;
	Link link;

	CORE_ASSERT(list_is_locked(tree, number));
	CORE_ASSERT(slots > 0 && slots <= LIST_SLOTS);
	structure_lock(pool);
	status = has_lists(tree) ? POOL_OK : create_directory(pool);
	structure_unlock(pool);
	POOL_TRY(status);

	directory = directory_of(tree);
	block = directory == NULL ? NULL : allocate_zeroed(pool, list_size(tree, slots), &link);
	if (block == NULL)
		return pool_failure(pool);
	topology_move(block, list_size(tree, slots), node);
	block->slots = slots;
	pool_persist(pool, block, sizeof(ListBlock));

	/* The fence that comes before the list's first entry counts makes this durable too. */
	atomic_store(&directory->lists[number], link);
	pool_flush(pool, &directory->lists[number], sizeof(Link));
	return POOL_OK;
}

void
fbr_list_advance(const Tree *tree, const List *list, uint64_t head)
{
	list_lock(tree, list->number);

	/*
	 * Before this store a crash leaves entries both here and in the tree, and recovery drops these.
	 * No writer can reuse their slots until it is durable.
	 */
	atomic_store(&list->block->head, head);
	pool_persist(tree->pool, &list->block->head, sizeof(head));
	list_unlock(tree, list->number);
}
