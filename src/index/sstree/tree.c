/*
 * Builds one tree from all its vectors at once: k-means divides them until a part suits a leaf.
 */
#include "index/sstree/tree_writer.h"

/*
 * A small leaf is never divided: reading its codes costs less than another level of spheres.  A
 * large one always is.  Both sizes are in bytes of codes, within limits on the number of vectors.
 */
#define SMALL_LEAF_BYTES (4U << 10)
#define LARGE_LEAF_BYTES (120U << 10)
#define LEAST_LEAF_LIMIT 64
#define MOST_SMALL_LEAF_COUNT 192

/* In between, a leaf is divided if that shrinks the radius to this share. */
#define WORTHWHILE_SHRINKING 0.65

/* From here on divisions are even, so 32-bit counts end well within MAX_DEPTH. */
#define MAX_KMEANS_DEPTH 16

#define RADIUS_SAMPLES 64

/* A smaller tree is written in less time than it takes to hand its branches out. */
#define LEAST_SHARED_COUNT 8192

/* The pointer is good to the end, since writing a tree never leaves the epoch. */
static PoolStatus
add_node(TreeWriter *writer, Node header, PoolOffset *offset, void **node)
{
	size_t size = node_size(writer->space, header);

	header.projected = writer->space.stages > 0;
	POOL_TRY(ss_chain_append(writer->pool, &writer->nodes, size, offset));
	*node = memset(writer->pool->base + *offset, 0, size);
	memcpy(*node, &header, sizeof(header));
	return POOL_OK;
}

static PoolStatus
write_leaf(TreeWriter *writer, const Subtree *subtree, PoolOffset *offset)
{
	Node header = {
		.count = subtree->count, .leaf_number = ++writer->leaves, .parent = subtree->parent};
	Progress *progress = writer->progress;
	void *leaf;

	writer->pool->host->check_interrupts();
	if (writer->branching != NULL)
		ss_branches_offer(writer->branching);
	header.code_bits =
		ss_leaf_prepare(&writer->filler, subtree->members, subtree->count, subtree->crowd);
	POOL_TRY(add_node(writer, header, offset, &leaf));
	POOL_TRY(ss_leaf_fill(&writer->filler, leaf, subtree->members));
	if (writer->last_leaf != 0)
		((Leaf *) (writer->pool->base + writer->last_leaf))->right = *offset;
	writer->last_leaf = *offset;
	progress->written += subtree->count;
	progress_report(progress);
	return POOL_OK;
}

/* Enough parts for each to be about half full. */
static uint32_t
parts_for(uint32_t count, uint32_t leaf_count)
{
	uint32_t parts = count / (leaf_count / 2) + 1;

	return parts < FANOUT ? parts : FANOUT;
}

static uint32_t
parts_in_use(const Division *division)
{
	uint32_t parts = 0;

	for (uint32_t part = 0; part < division->parts; part++)
		parts += division->counts[part] > 0;
	return parts;
}

static bool
shrinks(const Division *division, const Subtree *subtree)
{
	double sum = 0;

	for (uint32_t part = 0; part < division->parts; part++)
		sum += division->radii[part] * division->counts[part];
	return parts_in_use(division) > 1 &&
		   sum / subtree->count < WORTHWHILE_SHRINKING * subtree->radius;
}

/* Returns false if the vectors had better be one leaf. */
static bool
divide(TreeWriter *writer, const Subtree *subtree, Division *division)
{
	Clusterer *clusterer = &writer->clusterer;
	uint32_t many = parts_for(subtree->count, writer->small_leaf_count);
	uint32_t few = parts_for(subtree->count, writer->large_leaf_count);
	bool use_kmeans = subtree->depth < MAX_KMEANS_DEPTH;

	if (subtree->count <= writer->small_leaf_count)
		return false;
	if (use_kmeans)
	{
		*division = ss_divide_by_kmeans(clusterer, subtree->members, subtree->count, many);
		if (shrinks(division, subtree))
			return true;
	}
	if (subtree->count <= writer->large_leaf_count)
		return false;
	if (use_kmeans && few < many)
		*division = ss_divide_by_kmeans(clusterer, subtree->members, subtree->count, few);
	if (!use_kmeans || parts_in_use(division) < 2)
		*division = ss_divide_evenly(clusterer, subtree->members, subtree->count, few);
	return true;
}

/* Copies the spheres of the parts in use, and leaves only those in the division. */
static void
keep_spheres(const TreeWriter *writer, Division *division, InnerNode *node)
{
	uint32_t child = 0;

	for (uint32_t part = 0; part < division->parts; part++)
	{
		if (division->counts[part] == 0)
			continue;
		for (uint32_t i = 0; i < writer->space.width; i++)
			node->centres[centre_slot(writer->space.width, child, i)] =
				writer->clusterer.centres[centre_slot(writer->space.width, part, i)];
		node->radii[child] = division->radii[part];
		node->spreads[child] = division->spreads[part];
		node->longest[child] = division->longest[part];
		node->centre_lengths[child] = division->centre_lengths[part];
		division->counts[child++] = division->counts[part];
	}
	division->parts = child;
}

static PoolStatus
write_children(TreeWriter *writer, const Subtree *subtree, InnerNode *inner,
			   const Subtree *children, uint32_t count)
{
	if (writer->crew != NULL && subtree->depth == 0 && subtree->count >= LEAST_SHARED_COUNT)
		return ss_branches_write(writer, inner, children);
	for (uint32_t i = 0; i < count; i++)
	{
		POOL_TRY(ss_subtree_write(writer, &children[i], &inner->children[i]));
		inner->last_leaves[i] = writer->leaves;
	}
	return POOL_OK;
}

PoolStatus
ss_subtree_write(TreeWriter *writer, const Subtree *subtree, PoolOffset *offset)
{
	Subtree child = {.members = subtree->members, .depth = subtree->depth + 1};
	Subtree children[FANOUT];
	Division division;
	InnerNode *inner;
	bool prunes;
	void *node;

	if (!divide(writer, subtree, &division))
		return write_leaf(writer, subtree, offset);
	prunes = shrinks(&division, subtree);
	ss_division_apply(&writer->clusterer, &division, subtree->members, subtree->count);
	POOL_TRY(add_node(writer, (Node){.count = parts_in_use(&division), .parent = subtree->parent},
					  offset, &node));
	inner = node;
	keep_spheres(writer, &division, inner);
	child.parent = *offset;
	for (uint32_t i = 0; i < division.parts; i++)
	{
		child.count = division.counts[i];
		child.crowd = prunes ? child.count : subtree->crowd;
		child.radius = inner->radii[i];
		children[i] = child;
		child.members += child.count;
	}
	return write_children(writer, subtree, inner, children, division.parts);
}

static uint32_t
leaf_limit(uint32_t count, uint32_t most)
{
	if (count < LEAST_LEAF_LIMIT)
		return LEAST_LEAF_LIMIT;
	return count < most ? count : most;
}

/* The root has no sphere.  In many dimensions, its radius would be about this. */
static double
guess_radius(const SstreeShape *shape, const TreePlan *plan, uint32_t width)
{
	double farthest = 0;

	for (uint64_t i = 1; i < RADIUS_SAMPLES; i++)
		farthest =
			greater(shape->distance(plan->members[0]->body,
									plan->members[i * plan->count / RADIUS_SAMPLES]->body, width),
					farthest);
	return farthest / M_SQRT2;
}

void
ss_tree_writer_begin(TreeWriter *writer, PoolIndex *index, const TreePlan *plan,
					 const Copies *copies, Space space)
{
	*writer = (TreeWriter){
		.pool = index->pool,
		.crew = index->crew,
		.space = space,
		.small_leaf_count = leaf_limit(SMALL_LEAF_BYTES / space.width, MOST_SMALL_LEAF_COUNT),
		.large_leaf_count = leaf_limit(LARGE_LEAF_BYTES / space.width, MAX_LEAF_COUNT),
		.filler = ss_leaf_filler_make(index, space, plan->dimensions),
		.progress = plan->progress};
	writer->filler.copies = *copies;
	writer->filler.nodes = &writer->nodes;
	if (plan->placed != NULL)
	{
		writer->filler.pack.pack = *plan->placed;
		writer->filler.base = plan->base;
	}
	ss_clusterer_begin(&writer->clusterer, index->pool->host, &writer->filler.shape, space.width,
					   plan->count);
}

void
ss_tree_writer_end(TreeWriter *writer)
{
	ss_clusterer_end(&writer->clusterer);
	ss_leaf_filler_release(&writer->filler);
}

static PoolStatus
write_points(PoolIndex *index, const TreePlan *plan, const Copies *copies, Space space, Pack *pack)
{
	Subtree all = {.members = plan->members,
				   .count = plan->count,
				   .crowd = plan->count,
				   .radius = guess_radius(shape_of(index), plan, space.width)};
	TreeWriter writer;
	PoolOffset root = 0;
	PoolStatus status;

	ss_tree_writer_begin(&writer, index, plan, copies, space);
	status = ss_subtree_write(&writer, &all, &root);
	*pack = writer.filler.pack.pack;
	pack->root = root;
	pack->dimensions = plan->dimensions;
	pack->projected = space.stages > 0;
	pack->nodes = writer.nodes.first;
	ss_tree_writer_end(&writer);
	return status;
}

static void
sketch_some(const BasisView *basis, Member *members, uint32_t count, char *memory, double *scratch)
{
	Projection projections[MULTIPLIED_TOGETHER];
	const void *vectors[MULTIPLIED_TOGETHER] = {0};

	for (uint32_t i = 0; i < count; i++)
		vectors[i] = members[i]->body;
	ss_project(basis, vectors, count, scratch,
			   (int16_t *) (scratch + wide_length(basis->dimensions)), projections);
	for (uint32_t i = 0; i < count; i++)
	{
		StoredRecord *point = (StoredRecord *) (memory + i * sketched_member_size(basis->space));
		Sketch *sketch = member_sketch(point, basis->space);

		ss_sketch(&projections[i], basis->space, (float *) point->body, sketch->details);
		sketch->original = members[i];
		sketch->length = projections[i].length;
		members[i] = point;
	}
}

/* Replaces each member by its point.  Returns the memory that holds them. */
static void *
sketch_members(const PoolHost *host, const TreePlan *plan)
{
	size_t size = sketched_member_size(plan->basis->space);
	size_t scratch =
		wide_length(plan->dimensions) * (sizeof(double) + MULTIPLIED_TOGETHER * sizeof(int16_t));
	char *memory = host->allocate(scratch + plan->count * size);

	for (uint32_t i = 0; i < plan->count; i += MULTIPLIED_TOGETHER)
	{
		uint32_t left = plan->count - i;

		host->check_interrupts();
		sketch_some(plan->basis, plan->members + i,
					left < MULTIPLIED_TOGETHER ? left : MULTIPLIED_TOGETHER,
					memory + scratch + i * size, (double *) memory);
	}
	return memory;
}

static PoolStatus
write_distinct(PoolIndex *index, const TreePlan *plan, const Copies *copies, Pack *pack)
{
	PoolStatus status;
	void *sketches;

	if (plan->basis == NULL)
		return write_points(index, plan, copies, (Space){plan->dimensions, 0}, pack);
	sketches = sketch_members(index->pool->host, plan);
	status = write_points(index, plan, copies, plan->basis->space, pack);
	for (uint32_t i = 0; i < plan->count; i++)
		plan->members[i] = member_sketch(plan->members[i], plan->basis->space)->original;
	index->pool->host->release(sketches);
	return status;
}

PoolStatus
ss_tree_write(PoolIndex *index, const TreePlan *plan, Pack *pack)
{
	uint32_t size = plan->dimensions * shape_in_trees(shape_of(index)).coordinate_size;
	Copies copies = ss_copies_find(index->pool->host, plan->members, plan->count, size);
	TreePlan distinct = *plan;
	PoolStatus status;

	distinct.count = copies.distinct;
	plan->progress->written += plan->count - copies.distinct;
	status = write_distinct(index, &distinct, &copies, pack);
	ss_copies_release(index->pool->host, &copies);
	return status;
}
