/*
 * The bulk build: fills pages left to right from sorted keys, one page in hand for each level.
 */
#include "index/b3tree/page.h"

/* Inner pages take a new key only when a child splits, so they need little spare room. */
#define INNER_FILL_PERCENT 90

/* Inner pages are allocated together, so that searches need few TLB entries for them. */
#define MAX_CLUSTER 128

typedef struct Draft
{
	bool has_lower;
	B3Key lower; /* the separator before this page */
	uint32_t size;
	uint32_t body_used;
	Contents contents;
	uint64_t bodies[2 * B3_MAX_PAGE_SIZE / sizeof(uint64_t)];
} Draft;

struct B3Builder
{
	Tree tree;
	uint32_t leaf_limit;
	uint32_t inner_count;
	uint32_t spare_count;
	PoolOffset spare[MAX_CLUSTER];
	Draft *drafts[B3_MAX_LEVELS + 1];
};

static Draft *
draft_of(B3Builder *builder, int level)
{
	if (builder->drafts[level] == NULL)
		builder->drafts[level] = memset(builder->tree.pool->host->allocate(sizeof(Draft)), 0,
										offsetof(Draft, contents.keys));
	return builder->drafts[level];
}

static inline B3Key
draft_keep(Draft *draft, const B3Key *key)
{
	B3Key kept = b3_key_copy(key, (char *) draft->bodies + draft->body_used);

	draft->body_used += b3_body_size(key->body);
	return kept;
}

static inline void
draft_append(Draft *draft, int level, const B3Key *key)
{
	draft->contents.keys[draft->contents.count++] = draft_keep(draft, key);
	draft->size += node_size(level, key);
}

static void
draft_restart(Draft *draft, const B3Key *lower)
{
	draft->contents.count = 0;
	draft->size = 0;
	draft->body_used = 0;
	draft->lower = draft_keep(draft, lower);
	draft->has_lower = true;
}

/* Clusters grow with the tree, so that a small one has few pages left over. */
static PoolStatus
allocate_inner_page(B3Builder *builder, PoolOffset *offset)
{
	const Tree *tree = &builder->tree;

	if (builder->spare_count == 0)
		while (builder->spare_count < MAX_CLUSTER &&
			   builder->spare_count <= builder->inner_count / 4)
			POOL_TRY(pool_allocate(tree->pool, tree->page_size,
								   &builder->spare[builder->spare_count++]));
	builder->inner_count++;
	*offset = builder->spare[--builder->spare_count];
	return POOL_OK;
}

static PoolStatus
draft_write(B3Builder *builder, int level, Link *written)
{
	const Tree *tree = &builder->tree;
	const Contents *contents = &draft_of(builder, level)->contents;
	PoolOffset offset;

	POOL_TRY(level == 0 ? pool_allocate(tree->pool, tree->page_size, &offset)
						: allocate_inner_page(builder, &offset));
	*written = link_to_page(offset);
	return page_write(tree, offset, level, contents->keys, contents->links, contents->count);
}

/* Writes the draft of a level, and hands the page to the level above. */
static PoolStatus
draft_finish(B3Builder *builder, int level)
{
	const Draft *child = builder->drafts[level];
	Draft *parent;
	Link link;

	POOL_TRY(draft_write(builder, level, &link));
	parent = draft_of(builder, level + 1);
	if (child->has_lower)
	{
		if (parent->contents.count < 2 ||
			parent->size + node_size(1, &child->lower) <=
				page_capacity(&builder->tree) * INNER_FILL_PERCENT / 100)
			draft_append(parent, 1, &child->lower);
		else
		{
			POOL_TRY(draft_finish(builder, level + 1));
			draft_restart(parent, &child->lower);
		}
	}
	parent->contents.links[parent->contents.count] = link;
	return POOL_OK;
}

B3Builder *
b3tree_build_begin(PoolIndex *index, int fill_percent)
{
	B3Builder *builder = index->pool->host->allocate(sizeof(B3Builder));

	*builder = (B3Builder){.tree = tree_of(index)};
	builder->leaf_limit = page_capacity(&builder->tree) * (uint32_t) fill_percent / 100;
	draft_of(builder, 0);
	return builder;
}

PoolStatus
b3tree_build_add(B3Builder *builder, const B3Key *key)
{
	Draft *leaf = builder->drafts[0];
	const Contents *contents = &leaf->contents;

	if (UNLIKELY(b3_body_size(key->body) > B3_MAX_BODY(builder->tree.page_size)))
		return pool_fail(builder->tree.pool, POOL_REJECTED, "the key is too long for a page");
	if (UNLIKELY(leaf->size + node_size(0, key) > builder->leaf_limit) && contents->count > 0)
	{
		B3Key separator = separator_between(&contents->keys[contents->count - 1], key);

		POOL_TRY(draft_finish(builder, 0));
		draft_restart(leaf, &separator);
	}
	draft_append(leaf, 0, key);
	return POOL_OK;
}

static PoolStatus
write_last_pages(B3Builder *builder)
{
	Pool *pool = builder->tree.pool;
	int level = 0;
	Link root;

	while (builder->drafts[level]->has_lower)
		POOL_TRY(draft_finish(builder, level++));
	POOL_TRY(draft_write(builder, level, &root));
	while (builder->spare_count > 0)
		POOL_TRY(pool_free(pool, builder->spare[--builder->spare_count], builder->tree.page_size));

	/* Before this store the pool holds no tree, and after it the whole one. */
	pool_fence(pool);
	pool_commit_root(pool, B3_ROOT, link_offset(root));
	return POOL_OK;
}

PoolStatus
b3tree_build_finish(B3Builder *builder)
{
	const PoolHost *host = builder->tree.pool->host;
	PoolStatus status = write_last_pages(builder);

	for (int level = 0; level <= B3_MAX_LEVELS && builder->drafts[level] != NULL; level++)
		host->release(builder->drafts[level]);
	host->release(builder);
	return status;
}
