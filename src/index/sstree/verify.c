/*
 * The invariants of the README as code, and recovery, which has nothing to mend.
 */
#include "index/sstree/verify.h"

#include <inttypes.h>
#include <math.h>

#include "index/sstree/geometry.h"
#include "index/sstree/manifest.h"

#define REQUIRE(pool, condition, ...)                                                              \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
			return pool_fail(pool, POOL_DAMAGED, __VA_ARGS__);                                     \
	} while (0)

/* A walk through a tree in the order in which it was written.  It never leaves the epoch. */
typedef struct TreeCheck
{
	Pool *pool;
	const SstreeShape *shape;
	uint32_t dimensions;
	ChainCursor nodes;
	ChainCursor records;
	uint32_t leaves;
	PoolOffset next_leaf; /* according to the last one */
	double *wide;
	int16_t *code;

	int depth;
	const InnerNode *path[MAX_DEPTH];
	uint32_t children[MAX_DEPTH];
} TreeCheck;

static PoolStatus
check_spheres(const TreeCheck *check, PoolOffset leaf)
{
	for (int level = 0; level < check->depth; level++)
	{
		const InnerNode *node = check->path[level];
		uint32_t child = check->children[level];
		double squares[LANES];

		ss_kernels->centre_squares(node->centres +
									   centre_slot(check->dimensions, child - child % LANES, 0),
								   1, check->wide, check->dimensions, squares);
		REQUIRE(check->pool, round_up(sqrt(squares[child % LANES])) <= node->radii[child],
				"a vector of leaf %" PRIu64 " lies outside a sphere above it", leaf);
	}
	return POOL_OK;
}

static bool
code_is_right(const TreeCheck *check, const Leaf *leaf, uint32_t position)
{
	const CodeGroup *group = leaf_group(leaf, check->dimensions, position / LANES);
	Coding coding = ss_vector_encode(leaf, check->wide, check->dimensions, CODE_LIMIT, check->code);

	for (uint32_t i = 0; i < padded_dimensions(check->dimensions); i++)
		if (group->codes[code_slot(position % LANES, i)] != check->code[i])
			return false;
	return group->squares[position % LANES] == coding.square && coding.error <= leaf->error;
}

static PoolStatus
check_leaf(TreeCheck *check, PoolOffset offset, const NodeView *view)
{
	const PoolOffset *records = leaf_records(view->leaf, check->dimensions, view->node.count);
	Pool *pool = check->pool;

	REQUIRE(pool,
			view->node.leaf_number == ++check->leaves &&
				(check->leaves == 1 || check->next_leaf == offset),
			"leaf %" PRIu64 " does not follow its left neighbour", offset);
	REQUIRE(pool, view->leaf->scale > 0 && view->leaf->scale <= 2 * CODE_LIMIT / ABSOLUTE_MARGIN,
			"leaf %" PRIu64 " has an impossible scale", offset);
	check->next_leaf = view->leaf->right;
	for (uint32_t i = 0; i < view->node.count; i++)
	{
		Record record;
		bool has_record = chain_next_record(&check->records, &record);

		POOL_TRY(check->records.status);
		REQUIRE(pool, has_record && record.offset == records[i],
				"leaf %" PRIu64 " does not list its records in order", offset);
		ss_vector_widen(check->shape, record.entry.body, check->dimensions, check->wide);
		REQUIRE(pool, code_is_right(check, view->leaf, i),
				"a code in leaf %" PRIu64 " does not match its vector", offset);
		POOL_TRY(check_spheres(check, offset));
	}
	return POOL_OK;
}

static PoolStatus
check_node(TreeCheck *check, PoolOffset offset, PoolOffset parent)
{
	Pool *pool = check->pool;
	bool has_node = ss_chain_find_content(&check->nodes);
	int level = check->depth;
	NodeView view;

	pool->host->check_interrupts();
	POOL_TRY(check->nodes.status);
	POOL_TRY(ss_node_read(pool, offset, check->dimensions, &view));
	REQUIRE(pool,
			has_node && offset == check->nodes.position && offset + view.size <= check->nodes.end,
			"node %" PRIu64 " is not the next in its tree's pages", offset);
	check->nodes.position += view.size;
	REQUIRE(pool, view.node.parent == parent, "node %" PRIu64 " names the wrong parent", offset);
	if (view.leaf != NULL)
		return check_leaf(check, offset, &view);

	REQUIRE(pool, level < MAX_DEPTH, "a tree is too deep");
	check->path[check->depth++] = view.inner;
	for (uint32_t i = 0; i < view.node.count; i++)
	{
		check->children[level] = i;
		POOL_TRY(check_node(check, view.inner->children[i], offset));
		REQUIRE(pool, view.inner->last_leaves[i] == check->leaves,
				"node %" PRIu64 " miscounts the leaves below it", offset);
	}
	check->depth--;
	return POOL_OK;
}

/* Its records have been checked to have the tree's length. */
static PoolStatus
check_tree(PoolIndex *index, const Run *run)
{
	Pool *pool = index->pool;
	size_t length = padded_dimensions(run->dimensions);
	TreeCheck check = {.pool = pool,
					   .shape = shape_of(index),
					   .dimensions = run->dimensions,
					   .nodes = chain_cursor(pool, run->nodes),
					   .records = chain_cursor(pool, run->records)};
	PoolStatus status;

	check.wide = pool->host->allocate(length * (sizeof(double) + sizeof(int16_t)));
	check.code = (int16_t *) (check.wide + length);
	status = check_node(&check, run->root, 0);
	pool->host->release(check.wide);
	POOL_TRY(status);
	REQUIRE(pool,
			check.next_leaf == 0 && !ss_chain_find_content(&check.nodes) &&
				!ss_chain_find_content(&check.records),
			"tree %" PRIu64 " goes on past its last leaf", run->root);
	return POOL_OK;
}

static bool
suits_run(const SstreeShape *shape, const Run *run, const IndexEntry *entry)
{
	RunKind kind = ss_vector_kind(shape, entry->body, entry->size);

	if (entry->row < run->least_row || entry->row > run->greatest_row)
		return false;
	if (run->kind == RUN_TREE)
		return kind == RUN_TREE && entry->size == run->dimensions * shape->coordinate_size;
	return (kind == RUN_LAST) == (run->kind == RUN_LAST);
}

/* The run is NULL for the buffer. */
static PoolStatus
check_records(PoolIndex *index, ChainCursor cursor, const Run *run, EntryVisitor visit,
			  void *context)
{
	const SstreeShape *shape = shape_of(index);
	uint64_t count = 0;
	uint64_t bytes = 0;
	Record record;

	while (chain_next_record(&cursor, &record))
	{
		const IndexEntry *entry = &record.entry;

		REQUIRE(index->pool,
				entry->row != 0 && entry->size % shape->coordinate_size == 0 &&
					entry->size / shape->coordinate_size <= SSTREE_MAX_DIMENSIONS &&
					(run == NULL || suits_run(shape, run, entry)),
				"record %" PRIu64 " does not belong where it is", record.offset);
		if (!record.removed)
			visit(context, entry);
		bytes += record_size(entry->size);
		if (++count % RECORDS_BETWEEN_PAUSES == 0)
			pool_pause(index->pool);
	}
	POOL_TRY(cursor.status);
	REQUIRE(index->pool, run == NULL || (count > 0 && count == run->count && bytes == run->bytes),
			"a run holds other records than the manifest says");
	return POOL_OK;
}

static PoolStatus
mark_pages(Pool *pool, PoolMarks *marks)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read_checked(pool, &manifest));
	POOL_TRY(marks_add(marks, manifest.offset, manifest.size));
	for (uint32_t i = 0; i < manifest.run_count; i++)
	{
		POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->runs[i].records), marks));
		POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->runs[i].nodes), marks));
	}
	return ss_chain_mark(buffer_cursor(pool, &manifest), marks);
}

PoolStatus
ss_recover(PoolIndex *index, PoolMarks *marks, bool power_lost)
{
	ss_scrap_forget(index->pool);
	return mark_pages(index->pool, marks);
}

PoolStatus
ss_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Pool *pool = index->pool;
	ManifestView manifest;

	POOL_TRY(mark_pages(pool, marks));
	POOL_TRY(ss_scrap_mark(pool, marks));
	for (uint32_t i = 0;; i++)
	{
		Run run;

		/* Again for each run, since checking one pauses. */
		POOL_TRY(ss_manifest_read(pool, &manifest));
		if (i >= manifest.run_count)
			return check_records(index, buffer_cursor(pool, &manifest), NULL, visit, context);
		run = manifest.stored->runs[i];
		POOL_TRY(check_records(index, chain_cursor(pool, run.records), &run, visit, context));
		if (run.kind == RUN_TREE)
			POOL_TRY(check_tree(index, &run));
	}
}
