/*
 * The bulk build.  It packs from the top down, halving the items across one axis, so that
 * the nodes over points do not overlap at any level.  Items that exceed its memory are packed a
 * load at a time into subtrees, whose roots are the items of another packer.  If the build has a
 * crew, a helper packs one half while we pack the other.
 */
#include "index/fbrtree/partition.h"
#include "index/fbrtree/scratch.h"

/* Shares of the builder's memory, in sixteenths.  The rest is for arrays to grow in. */
#define FINITE_SHARE 11
#define MINOR_SHARE 1

/* An array grows by this factor, so that little is copied, and ends exactly at its limit. */
#define GROWTH 8

/* A load is cut into at least so many subtrees, each then nearly square. */
#define SUBTREES_PER_LOAD 4

#define ITEMS_BETWEEN_CHECKS 4096

/* Fewer items are packed in less time than it takes to hand them over. */
#define LEAST_SHARED_ITEMS 8192

typedef struct Packer Packer;
struct Packer
{
	Tree tree;
	BuildCrew *crew; /* or NULL */
	int fill_percent;
	int level; /* of the nodes that its items go in */
	size_t limit;
	size_t count;
	Array items;
	size_t loads;  /* packed so far */
	Packer *above; /* NULL until it has packed a load */
};

struct FbrBuilder
{
	PoolIndex *index;
	Packer packers[TREE_KINDS];
};

/* The arguments of a helper's pack_nodes().  The items follow. */
typedef struct JobHead
{
	TreeKind kind;
	int fill_percent;
	int item_level;
	int level;
	size_t count;
	size_t nodes;
	Fineness fineness;
} JobHead;

static size_t
node_fill(const Packer *packer, int level)
{
	int fill = format_at(&packer->tree, level)->slots * packer->fill_percent / 100;

	return fill > 2 ? (size_t) fill : 2;
}

/* How many of the packer's items a subtree of a level holds. */
static size_t
subtree_fill(const Packer *packer, int level)
{
	return node_fill(packer, level) * (level > packer->level ? subtree_fill(packer, level - 1) : 1);
}

static size_t
item_size(const Packer *packer)
{
	return (size_t) format_at(&packer->tree, packer->level)->stride * sizeof(double);
}

static Packer
packer_of(Tree tree, BuildCrew *crew, int fill_percent, int level, size_t memory)
{
	Packer packer = {.tree = tree, .crew = crew, .fill_percent = fill_percent, .level = level};
	size_t least = SUBTREES_PER_LOAD * node_fill(&packer, level);

	packer.limit = memory / item_size(&packer) > least ? memory / item_size(&packer) : least;
	return packer;
}

static PoolStatus pack_node(const Packer *packer, const Fineness *fineness, double *items,
							size_t count, int level, double *parent_item);

static size_t
answer_size(const Packer *packer, size_t nodes)
{
	return nodes * (size_t) packer->tree.inner.stride * sizeof(double);
}

/* Returns the helper that has taken the job, or NO_HELPER. */
static int
hand_over(const Packer *packer, const Fineness *fineness, const double *items, size_t count,
		  int level, size_t nodes)
{
	BuildCrew *crew = packer->crew;
	size_t size = count * item_size(packer);
	int helper = crew->hire(crew, sizeof(JobHead) + size, answer_size(packer, nodes));
	JobHead head = {packer->tree.kind, packer->fill_percent, packer->level, level, count, nodes,
					*fineness};

	if (helper != NO_HELPER)
	{
		crew->send(crew, helper, &head, sizeof(head));
		crew->send(crew, helper, items, size);
	}
	return helper;
}

/* Packs items evenly into so many subtrees of a level, and gives the items that lead to those. */
static PoolStatus
pack_nodes(const Packer *packer, const Fineness *fineness, double *items, size_t count, int level,
		   size_t nodes, double *parent_items)
{
	size_t first_nodes = nodes / 2;
	size_t cut = (size_t) ((unsigned __int128) count * first_nodes / nodes);
	double *later_items = items + cut * item_size(packer) / sizeof(double);
	double *later_parents = parent_items + first_nodes * packer->tree.inner.stride;
	int helper = NO_HELPER;
	Fineness finer;

	if (nodes == 1)
		return pack_node(packer, fineness, items, count, level, parent_items);
	if (count >= ITEMS_BETWEEN_CHECKS)
		packer->tree.pool->host->check_interrupts();
	finer = *fineness;
	finer.shares[fbr_partition(&packer->tree, packer->level, fineness, items, count, cut)] /= 2;
	if (packer->crew != NULL && count - cut >= LEAST_SHARED_ITEMS)
		helper = hand_over(packer, &finer, later_items, count - cut, level, nodes - first_nodes);
	POOL_TRY(pack_nodes(packer, &finer, items, cut, level, first_nodes, parent_items));
	if (helper == NO_HELPER)
		return pack_nodes(packer, &finer, later_items, count - cut, level, nodes - first_nodes,
						  later_parents);
	packer->crew->collect(packer->crew, helper, later_parents,
						  answer_size(packer, nodes - first_nodes), true);
	return POOL_OK;
}

PoolStatus
fbrtree_build_job(PoolIndex *index, void *job, JobAnswer *answer)
{
	JobHead *head = job;
	Packer packer =
		packer_of(fbr_tree_of(index, head->kind), NULL, head->fill_percent, head->item_level, 0);

	answer->size = answer_size(&packer, head->nodes);
	answer->bytes = index->pool->host->allocate(answer->size);
	return pack_nodes(&packer, &head->fineness, (double *) (head + 1), head->count, head->level,
					  head->nodes, answer->bytes);
}

static size_t
nodes_for(const Packer *packer, size_t count, int level)
{
	return (count - 1) / subtree_fill(packer, level) + 1;
}

static PoolStatus
pack_node(const Packer *packer, const Fineness *fineness, double *items, size_t count, int level,
		  double *parent_item)
{
	double children[MAX_SLOTS * MAX_STRIDE];
	const double *contents[MAX_SLOTS];

	if (level > packer->level)
	{
		size_t nodes = nodes_for(packer, count, level - 1);

		POOL_TRY(pack_nodes(packer, fineness, items, count, level - 1, nodes, children));
		items = children;
		count = nodes;
	}
	for (size_t i = 0; i < count; i++)
		contents[i] = items + i * (size_t) format_at(&packer->tree, level)->stride;
	return fbr_node_write(&packer->tree, BLOCK_ADDS, level, contents, (int) count, parent_item);
}

static PoolStatus packer_add(Packer *packer, const double *item);

static PoolStatus
pack_load(Packer *packer)
{
	const PoolHost *host = packer->tree.pool->host;
	size_t stride = (size_t) packer->tree.inner.stride;
	Fineness fineness = fineness_of_root(packer->tree.dimensions);
	int level = packer->level;
	PoolStatus status;
	double *roots;
	size_t nodes;

	while (subtree_fill(packer, level + 1) * SUBTREES_PER_LOAD <= packer->limit)
		level++;
	if (packer->above == NULL)
	{
		packer->above = host->allocate(sizeof(Packer));
		*packer->above = packer_of(packer->tree, packer->crew, packer->fill_percent, level + 1,
								   packer->limit * item_size(packer) / FINITE_SHARE);
	}
	nodes = nodes_for(packer, packer->count, level);
	roots = host->allocate(nodes * stride * sizeof(double));

	/* The loads are slabs along the first axis.  There are at least as many as we have seen. */
	fineness.shares[0] /= (double) ++packer->loads;
	status = pack_nodes(packer, &fineness, packer->items.data, packer->count, level, nodes, roots);
	for (size_t i = 0; i < nodes && status == POOL_OK; i++)
		status = packer_add(packer->above, roots + i * stride);
	host->release(roots);
	packer->count = 0;
	return status;
}

static PoolStatus
packer_add(Packer *packer, const double *item)
{
	size_t size = item_size(packer);

	if (packer->count == packer->limit)
		POOL_TRY(pack_load(packer));
	if (packer->count * size == packer->items.size)
	{
		size_t capacity = packer->limit;

		while (capacity / GROWTH > packer->count)
			capacity /= GROWTH;
		fbr_array_resize(&packer->items, packer->tree.pool->host, capacity * size);
	}
	memcpy((char *) packer->items.data + packer->count++ * size, item, size);
	return POOL_OK;
}

static PoolStatus
packer_finish(Packer *packer)
{
	Fineness fineness = fineness_of_root(packer->tree.dimensions);
	double item[MAX_STRIDE];
	int level = packer->level;

	if (packer->above != NULL)
	{
		if (packer->count > 0)
			POOL_TRY(pack_load(packer));
		return packer_finish(packer->above);
	}
	if (packer->count == 0)
		return POOL_OK;
	while (subtree_fill(packer, level) < packer->count)
		level++;
	if (level >= MAX_LEVELS)
		return pool_fail(packer->tree.pool, POOL_REJECTED, "nodes so empty make the tree too tall");
	POOL_TRY(pack_node(packer, &fineness, packer->items.data, packer->count, level, item));
	pool_fence(packer->tree.pool);

	/* Before this store the tree is empty, and after it whole. */
	tree_commit_root(&packer->tree, (Root){item_child(&packer->tree, item)->link, level});
	return POOL_OK;
}

static void
packer_release(Packer *packer)
{
	array_release(&packer->items, packer->tree.pool->host);
	packer->count = 0;
	if (packer->above == NULL)
		return;
	packer_release(packer->above);
	packer->tree.pool->host->release(packer->above);
}

FbrBuilder *
fbrtree_build_begin(PoolIndex *index, int fill_percent, size_t memory)
{
	FbrBuilder *builder = index->pool->host->allocate(sizeof(FbrBuilder));

	builder->index = index;
	for (TreeKind kind = 0; kind < TREE_KINDS; kind++)
		builder->packers[kind] = packer_of(
			fbr_tree_of(index, kind), index->crew, fill_percent < 100 ? fill_percent : 100, 0,
			memory / 16 * (kind == TREE_FINITE ? FINITE_SHARE : MINOR_SHARE));
	return builder;
}

bool
fbrtree_build_is_full(const FbrBuilder *builder)
{
	return builder->packers[TREE_FINITE].count == builder->packers[TREE_FINITE].limit;
}

void
fbrtree_build_hand_back(FbrBuilder *builder, EntryVisitor visit, void *context)
{
	Packer *packer = &builder->packers[TREE_FINITE];

	for (size_t i = 0; i < packer->count; i++)
	{
		IndexEntry entry = fbr_entry_of(&packer->tree, (const double *) packer->items.data +
														   i * (size_t) packer->tree.leaf.stride);

		visit(context, &entry);
	}
	packer->count = 0;
	array_release(&packer->items, packer->tree.pool->host);
}

uint64_t
fbrtree_build_prefix(const FbrShape *shape, const IndexEntry *entry)
{
	if (entry->flag)
		return 0;
	return rank_of(item_centre(entry->body, fbr_key_length(shape), shape->dimensions, 0));
}

PoolStatus
fbrtree_build_add(FbrBuilder *builder, const IndexEntry *entry)
{
	IndexEntry plain = *entry;
	double item[MAX_STRIDE];
	TreeKind kind;

	/* It may still have the prefix that it was sorted by. */
	plain.prefix = 0;
	POOL_TRY(fbr_item_of(builder->index, &plain, item, &kind));
	return packer_add(&builder->packers[kind], item);
}

PoolStatus
fbrtree_build_finish(FbrBuilder *builder)
{
	PoolStatus status = POOL_OK;

	for (TreeKind kind = 0; kind < TREE_KINDS; kind++)
	{
		if (status == POOL_OK)
			status = packer_finish(&builder->packers[kind]);
		packer_release(&builder->packers[kind]);
	}
	builder->index->pool->host->release(builder);
	return status;
}
