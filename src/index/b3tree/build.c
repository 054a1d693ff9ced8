/*
 * The bulk build: fills pages left to right from sorted keys, one page in hand for each level.
 */
#include "index/b3tree/leaf.h"
#include "index/b3tree/packing.h"

/* Inner pages take a new key only when a child splits, so they need little spare room. */
#define INNER_FILL_PERCENT 90

/* Inner pages are allocated together, so that searches need few TLB entries for them. */
#define MAX_CLUSTER 128

/* The inner page in hand at one level. */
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
	Draft *drafts[B3_MAX_LEVELS + 1]; /* from level 1 on */

	/* The leaf in hand, and the separator before it. */
	bool has_lower;
	B3Key lower;
	uint64_t lower_body[BODY_WORDS];
	Packing packing;
	Entries entries;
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
draft_append(Draft *draft, const B3Key *key)
{
	draft->contents.keys[draft->contents.count++] = draft_keep(draft, key);
	draft->size += node_size(1, key);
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
	const Contents *contents = &builder->drafts[level]->contents;
	PoolOffset offset;

	POOL_TRY(allocate_inner_page(builder, &offset));
	*written = link_to_page(offset);
	return inner_write(&builder->tree, offset, level, contents->keys, contents->links,
					   contents->count);
}

static PoolStatus draft_finish(B3Builder *builder, int level);

/* Hands a page to the level above.  "lower" is the separator before it, or NULL for the first. */
static PoolStatus
draft_add_child(B3Builder *builder, int level, const B3Key *lower, Link child)
{
	Draft *parent = draft_of(builder, level);

	if (lower != NULL)
	{
		if (parent->contents.count < 2 ||
			parent->size + node_size(1, lower) <=
				page_capacity(&builder->tree) * INNER_FILL_PERCENT / 100)
			draft_append(parent, lower);
		else
		{
			POOL_TRY(draft_finish(builder, level));
			draft_restart(parent, lower);
		}
	}
	parent->contents.links[parent->contents.count] = child;
	return POOL_OK;
}

static PoolStatus
draft_finish(B3Builder *builder, int level)
{
	const Draft *draft = builder->drafts[level];
	Link link;

	POOL_TRY(draft_write(builder, level, &link));
	return draft_add_child(builder, level + 1, draft->has_lower ? &draft->lower : NULL, link);
}

/* The packing may have met an entry that did not fit, so we measure again. */
static PoolStatus
leaf_write(B3Builder *builder, Link *written)
{
	const Tree *tree = &builder->tree;
	const Entries *entries = &builder->entries;
	PoolOffset offset;

	POOL_TRY(pool_allocate(tree->pool, tree->page_size, &offset));
	*written = link_to_page(offset);
	packing_measure(&builder->packing, entries->is_plain, entries->keys, entries->count);
	return packing_write(tree, offset, &builder->packing, entries->keys);
}

static PoolStatus
leaf_finish(B3Builder *builder)
{
	Link link;

	POOL_TRY(leaf_write(builder, &link));
	return draft_add_child(builder, 1, builder->has_lower ? &builder->lower : NULL, link);
}

/* Writes the leaf in hand, and measures the key as the first of the next. */
static __attribute__((noinline)) PoolStatus
leaf_restart(B3Builder *builder, const B3Key *key)
{
	Entries *entries = &builder->entries;
	B3Key separator = separator_between(&entries->keys[entries->count - 1], key);

	POOL_TRY(leaf_finish(builder));
	builder->has_lower = true;
	builder->lower = b3_key_copy(&separator, builder->lower_body);
	entries->count = entries->body_used = 0;
	packing_measure(&builder->packing, entries->is_plain, key, 1);
	return POOL_OK;
}

B3Builder *
b3tree_build_begin(PoolIndex *index, int fill_percent, bool is_plain)
{
	B3Builder *builder = index->pool->host->allocate(sizeof(B3Builder));

	memset(builder, 0, offsetof(B3Builder, entries.keys));
	builder->tree = tree_of(index);
	builder->leaf_limit = builder->tree.page_size * (uint32_t) fill_percent / 100;
	builder->entries.is_plain = is_plain;
	packing_begin(&builder->packing, is_plain);
	return builder;
}

PoolStatus
b3tree_build_add(B3Builder *builder, const B3Key *key)
{
	Entries *entries = &builder->entries;
	Packing *packing = &builder->packing;
	bool is_new;

	if (UNLIKELY(b3_body_size(key->body) > B3_MAX_BODY(builder->tree.page_size)))
		return pool_fail(builder->tree.pool, POOL_REJECTED, "the key is too long for a page");
	is_new = packing_add(packing, key);
	if (UNLIKELY(packing_weight(packing) > builder->leaf_limit) && entries->count > 0)
	{
		POOL_TRY(leaf_restart(builder, key));
		is_new = true;
	}
	if (is_new)
	{
		packing->last = b3_key_copy(key, (char *) entries->bodies + entries->body_used);
		entries->body_used += b3_body_size(key->body);
	}
	entries->keys[entries->count++] = (B3Key){key->prefix, key->tail, packing->last.body};
	return POOL_OK;
}

static PoolStatus
write_root(B3Builder *builder, Link *root)
{
	int level = 1;

	if (!builder->has_lower)
		return leaf_write(builder, root);
	POOL_TRY(leaf_finish(builder));
	while (builder->drafts[level]->has_lower)
		POOL_TRY(draft_finish(builder, level++));
	return draft_write(builder, level, root);
}

static PoolStatus
write_last_pages(B3Builder *builder)
{
	Pool *pool = builder->tree.pool;
	Link root;

	POOL_TRY(write_root(builder, &root));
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

	for (int level = 1; level <= B3_MAX_LEVELS && builder->drafts[level] != NULL; level++)
		host->release(builder->drafts[level]);
	host->release(builder);
	return status;
}
