/*
 * The invariants of one tree.  All that a search trusts is computed anew from the records.
 */
#include <inttypes.h>

#include "index/sstree/verify.h"

/* A walk through a tree in the order in which it was written.  It never leaves the epoch. */
typedef struct TreeCheck
{
	Pool *pool;
	const SstreeShape *shape; /* as shape_in_trees() gives it */
	const BasisView *basis;   /* NULL for a plain tree */
	Space spaces[2];
	Space space;
	ChainCursor nodes;
	uint32_t vector_size;
	uint64_t digest; /* of the records that the leaves list, less those in the chain */
	uint32_t leaves;
	PoolOffset next_leaf; /* according to the last one */

	/* The vector at hand. */
	double length;
	double point_length;
	Detail details[MAX_STAGES];
	double *point;
	double *scratch;
	int16_t *code;
	float *floats; /* NULL unless the records hold halves */

	int depth;
	const InnerNode *path[MAX_DEPTH];
	uint32_t children[MAX_DEPTH];
} TreeCheck;

static void
take_vector(TreeCheck *check, const void *vector)
{
	float point[MAX_COMPONENTS];
	Projection projection;

	if (check->floats != NULL)
		vector = halves_to_floats(vector, check->vector_size / SSTREE_HALVES, check->floats);
	if (check->basis != NULL)
	{
		ss_project(check->basis, &vector, 1, check->scratch, check->code, &projection);
		ss_sketch(&projection, check->space, point, check->details);
		vector = point;
	}
	ss_vector_widen(check->shape, vector, check->space.width, check->point);
	check->point_length = holds_floats(check->shape) ? float_length(vector, check->space.width) : 0;
	check->length = check->basis != NULL ? projection.length : check->point_length;
}

static double
centre_square(const TreeCheck *check, const InnerNode *node, uint32_t child, const double *point)
{
	uint32_t width = check->space.width;
	double squares[CENTRE_LANES];

	ss_kernels->centre_squares(node->centres + centre_slot(width, child - child % CENTRE_LANES, 0),
							   1, point, width, squares);
	return squares[child % CENTRE_LANES];
}

static bool
is_in_sphere(const TreeCheck *check, const InnerNode *node, uint32_t child)
{
	double square = centre_square(check, node, child, check->point);
	double spread = square_spread(square, check->point_length, node->centre_lengths[child]);

	if (!(round_up(sqrt(square)) <= node->radii[child]))
		return false;
	return !holds_floats(check->shape) || (check->point_length <= node->longest[child] &&
										   round_up(sqrt(spread)) <= node->spreads[child]);
}

/* Searches multiply by these, so they must be numbers, and not wildly too large. */
static bool
sphere_is_sane(const TreeCheck *check, const InnerNode *node, uint32_t child)
{
	memset(check->scratch, 0, wide_length(check->space.width) * sizeof(double));
	return node->centre_lengths[child] == sqrt(centre_square(check, node, child, check->scratch)) &&
		   node->radii[child] <= COORDINATE_LIMIT * SSTREE_MAX_DIMENSIONS &&
		   node->longest[child] <= 2 * GREATEST_LENGTH;
}

static bool
grid_is_sane(const TreeCheck *check, const Leaf *leaf)
{
	for (size_t i = check->space.width; i < wide_length(check->space.width); i++)
		if (leaf->origin[i] != 0)
			return false;
	if (!(leaf->scale > 0 && leaf->scale <= 2 * CODE_LIMIT / ABSOLUTE_MARGIN &&
		  leaf->error <= COORDINATE_LIMIT &&
		  leaf->code_length <= CODE_LIMIT * SSTREE_MAX_DIMENSIONS))
		return false;
	return !holds_floats(check->shape) ||
		   (leaf->middle <= GREATEST_LENGTH && leaf->half_range <= 2 * leaf->middle &&
			leaf->scale >= 1 / GREATEST_LENGTH &&
			leaf->scale <= MOST_STEPS / (leaf->middle + leaf->half_range));
}

static bool
code_is_right(const TreeCheck *check, const Leaf *leaf, const LeafArrays *arrays, uint32_t position)
{
	uint32_t width = check->space.width;
	const CodeGroup *group = group_at(arrays, position);
	Coding coding = ss_point_encode(leaf, check->point, width, check->scratch, check->code);

	for (uint32_t i = 0; i < width; i++)
		if (code_at(arrays, arrays->bits, position, i) != check->code[i])
			return false;
	if (check->basis != NULL && !(fabs(check->scratch[width - 1]) <= CODE_LIMIT + 0.5))
		return false;
	return group->squares[position % CODE_LANES] == (float) coding.square &&
		   coding.error <= leaf->error && round_up(sqrt(coding.square)) <= leaf->code_length;
}

static bool
details_are_right(const TreeCheck *check, const Leaf *leaf, const LeafArrays *arrays,
				  uint32_t position)
{
	for (size_t stage = 0; stage < check->space.stages; stage++)
	{
		const Detail *stored = &arrays->details[stage * leaf->node.count + position];
		const Detail *right = &check->details[stage];

		if (memcmp(stored->codes, right->codes, DETAIL_COMPONENTS) != 0 ||
			stored->step != right->step || stored->rest != right->rest)
			return false;
	}
	return fabs(check->length - leaf->middle) <= leaf->half_range &&
		   arrays->lengths[position] == length_code(leaf, check->length);
}

/* Is there a node, or a list of copies, of this size at the next place in the tree's pages? */
static PoolStatus
check_place(TreeCheck *check, PoolOffset offset, size_t size)
{
	bool has_more = ss_chain_find_content(&check->nodes);

	POOL_TRY(check->nodes.status);
	REQUIRE(check->pool,
			has_more && offset == check->nodes.position && offset + size <= check->nodes.end,
			"node %" PRIu64 " is not the next in its tree's pages", offset);
	check->nodes.position += size;
	return POOL_OK;
}

/* Checks what a leaf lists for one code, and gives the last of those records. */
static PoolStatus
check_listed(TreeCheck *check, PoolOffset listed, Record *record)
{
	CopyView copies = {1, &listed};
	Pool *pool = check->pool;
	Record previous = {0};

	if (listed & LEADS_TO_COPIES)
	{
		POOL_TRY(ss_copy_list_read(pool, listed, &copies));
		POOL_TRY(check_place(check, listed - LEADS_TO_COPIES, copy_list_size(copies.count)));
	}
	for (uint32_t i = 0; i == 0 || i < copies.count; i++, previous = *record)
	{
		POOL_TRY(record_read(pool, copies.records[i], record));
		REQUIRE(pool, record->entry.size == check->vector_size,
				"a leaf lists %" PRIu64 ", which is no record", record->offset);
		REQUIRE(pool,
				previous.entry.body == NULL ||
					(previous.entry.row <= record->entry.row &&
					 memcmp(previous.entry.body, record->entry.body, check->vector_size) == 0),
				"record %" PRIu64 " does not belong in its list of copies", record->offset);
		check->digest += mix_word(record->offset);
	}
	return POOL_OK;
}

static PoolStatus
check_leaf(TreeCheck *check, PoolOffset offset, const NodeView *view)
{
	LeafArrays arrays = leaf_arrays(view->leaf, view->node, check->space.width);
	Pool *pool = check->pool;

	REQUIRE(pool,
			view->node.leaf_number == ++check->leaves &&
				(check->leaves == 1 || check->next_leaf == offset),
			"leaf %" PRIu64 " does not follow its left neighbour", offset);
	REQUIRE(pool, grid_is_sane(check, view->leaf), "leaf %" PRIu64 " has an impossible grid",
			offset);
	check->next_leaf = view->leaf->right;
	for (uint32_t i = 0; i < view->node.count; i++)
	{
		Record record;

		POOL_TRY(check_listed(check, arrays.records[i], &record));
		take_vector(check, record.entry.body);
		REQUIRE(pool,
				code_is_right(check, view->leaf, &arrays, i) &&
					details_are_right(check, view->leaf, &arrays, i),
				"a code in leaf %" PRIu64 " does not match its vector", offset);
		for (int level = 0; level < check->depth; level++)
			REQUIRE(pool, is_in_sphere(check, check->path[level], check->children[level]),
					"a vector of leaf %" PRIu64 " lies outside a sphere above it", offset);
	}
	return POOL_OK;
}

static PoolStatus
check_node(TreeCheck *check, PoolOffset offset, PoolOffset parent)
{
	Pool *pool = check->pool;
	int level = check->depth;
	NodeView view;

	pool->host->check_interrupts();
	POOL_TRY(ss_node_read(pool, offset, check->spaces, &view));
	POOL_TRY(check_place(check, offset, view.size));
	REQUIRE(pool, view.node.parent == parent, "node %" PRIu64 " names the wrong parent", offset);
	if (view.leaf != NULL)
		return check_leaf(check, offset, &view);

	REQUIRE(pool, level < MAX_DEPTH, "a tree is too deep");
	check->path[check->depth++] = view.inner;
	for (uint32_t i = 0; i < view.node.count; i++)
	{
		check->children[level] = i;
		REQUIRE(pool, sphere_is_sane(check, view.inner, i),
				"node %" PRIu64 " has an impossible sphere", offset);
		POOL_TRY(check_node(check, view.inner->children[i], offset));
		REQUIRE(pool, view.inner->last_leaves[i] == check->leaves,
				"node %" PRIu64 " miscounts the leaves below it", offset);
	}
	check->depth--;
	return POOL_OK;
}

PoolStatus
ss_verify_tree(PoolIndex *index, const Pack *pack, const BasisView *basis)
{
	Pool *pool = index->pool;
	size_t length = wide_length(pack->dimensions);
	SstreeShape shape = shape_in_trees(shape_of(index));
	TreeCheck check = {.pool = pool,
					   .shape = &shape,
					   .basis = pack->projected ? basis : NULL,
					   .space = pack->projected ? basis->space : (Space){pack->dimensions, 0},
					   .nodes = chain_cursor(pool, pack->nodes),
					   .vector_size = pack->dimensions * shape_of(index)->coordinate_size};
	ChainCursor records = chain_cursor(pool, pack->records);
	Record record;
	PoolStatus status;

	REQUIRE(pool,
			!pack->projected ||
				(basis->dimensions == pack->dimensions && holds_floats(check.shape)),
			"tree %" PRIu64 " has no basis", pack->root);
	check.spaces[pack->projected != 0] = check.space;
	check.point =
		pool->host->allocate(length * (2 * sizeof(double) + sizeof(int16_t) + sizeof(float)));
	check.scratch = check.point + length;
	check.code = (int16_t *) (check.scratch + length);
	check.floats = holds_halves(shape_of(index)) ? (float *) (check.code + length) : NULL;
	status = check_node(&check, pack->root, 0);
	pool->host->release(check.point);
	POOL_TRY(status);
	REQUIRE(pool, check.next_leaf == 0 && !ss_chain_find_content(&check.nodes),
			"tree %" PRIu64 " goes on past its last leaf", pack->root);
	while (chain_next_record(&records, &record))
		check.digest -= mix_word(record.offset);
	POOL_TRY(records.status);
	REQUIRE(pool, check.digest == 0, "the leaves of tree %" PRIu64 " do not list its records",
			pack->root);
	return POOL_OK;
}
