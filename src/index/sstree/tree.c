/*
 * Builds one tree from all its vectors at once: k-means divides them until a part suits a leaf.
 */
#include "index/sstree/tree.h"

#include <math.h>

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

typedef struct TreeWriter
{
	Pool *pool;
	const SstreeShape *shape;
	uint32_t dimensions;
	uint32_t small_leaf_count;
	uint32_t large_leaf_count;
	Clusterer clusterer;
	RunWriter run;
	ChainWriter nodes;
	uint32_t leaves;
	PoolOffset last_leaf;
	int16_t *code;
	double *least;
	double *greatest;
} TreeWriter;

/* The vectors below one node. */
typedef struct Subtree
{
	Member *members;
	uint32_t count;
	double radius;
	int depth;
	PoolOffset parent;
} Subtree;

PoolStatus
ss_run_append(Pool *pool, RunWriter *writer, const IndexEntry *entry, PoolOffset *offset)
{
	Run *run = &writer->run;

	POOL_TRY(ss_chain_append(pool, &writer->records, record_size(entry->size), offset));
	record_write((StoredRecord *) (pool->base + *offset), entry);
	if (run->count == 0 || entry->row < run->least_row)
		run->least_row = entry->row;
	if (entry->row > run->greatest_row)
		run->greatest_row = entry->row;
	run->count++;
	run->bytes = writer->records.bytes;
	run->records = writer->records.first;
	return POOL_OK;
}

/* The pointer is good to the end, since writing a tree never leaves the epoch. */
static PoolStatus
add_node(TreeWriter *writer, Node header, PoolOffset *offset, void **node)
{
	size_t size = node_size(writer->dimensions, header.count, header.leaf_number != 0);

	POOL_TRY(ss_chain_append(writer->pool, &writer->nodes, size, offset));
	*node = memset(writer->pool->base + *offset, 0, size);
	memcpy(*node, &header, sizeof(header));
	return POOL_OK;
}

static const double *
widen_member(TreeWriter *writer, Member member)
{
	ss_vector_widen(writer->shape, member->body, writer->dimensions, writer->clusterer.wide);
	return writer->clusterer.wide;
}

/* Centres the leaf's grid on its bounding box, and makes it as fine as the longest side allows. */
static void
fit_grid(TreeWriter *writer, const Subtree *subtree, Leaf *leaf)
{
	size_t size = writer->dimensions * sizeof(double);
	double *least = memcpy(writer->least, widen_member(writer, subtree->members[0]), size);
	double *greatest = memcpy(writer->greatest, least, size);
	double longest = ABSOLUTE_MARGIN;

	for (uint32_t member = 1; member < subtree->count; member++)
	{
		const double *wide = widen_member(writer, subtree->members[member]);

		for (uint32_t i = 0; i < writer->dimensions; i++)
		{
			least[i] = wide[i] < least[i] ? wide[i] : least[i];
			greatest[i] = wide[i] > greatest[i] ? wide[i] : greatest[i];
		}
	}
	for (uint32_t i = 0; i < writer->dimensions; i++)
	{
		leaf->origin[i] = (least[i] + greatest[i]) / 2;
		longest = fmax(longest, greatest[i] - least[i]);
	}
	leaf->scale = 2 * CODE_LIMIT / longest;
}

static void
encode_member(TreeWriter *writer, Leaf *leaf, uint32_t position, Member member)
{
	uint32_t dimensions = writer->dimensions;
	CodeGroup *group = leaf_group(leaf, dimensions, position / LANES);
	const int16_t *code = writer->code;
	Coding coding =
		ss_vector_encode(leaf, widen_member(writer, member), dimensions, CODE_LIMIT, writer->code);

	for (uint32_t i = 0; i < dimensions; i++)
		group->codes[code_slot(position % LANES, i)] = (int8_t) code[i];
	group->squares[position % LANES] = (int32_t) coding.square;
	leaf->error = fmax(leaf->error, coding.error);
}

static PoolStatus
write_leaf(TreeWriter *writer, const Subtree *subtree, PoolOffset *offset)
{
	Node header = {subtree->count, ++writer->leaves, subtree->parent};
	PoolOffset *records;
	void *leaf;

	writer->pool->host->check_interrupts();
	POOL_TRY(add_node(writer, header, offset, &leaf));
	records = leaf_records(leaf, writer->dimensions, subtree->count);
	fit_grid(writer, subtree, leaf);
	for (uint32_t i = 0; i < subtree->count; i++)
	{
		Member member = subtree->members[i];
		IndexEntry entry = {.row = member->word & RECORD_ROW_MASK,
							.size = writer->dimensions * writer->shape->coordinate_size,
							.body = member->body};

		encode_member(writer, leaf, i, member);
		POOL_TRY(ss_run_append(writer->pool, &writer->run, &entry, &records[i]));
	}
	if (writer->last_leaf != 0)
		((Leaf *) (writer->pool->base + writer->last_leaf))->right = *offset;
	writer->last_leaf = *offset;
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
		for (uint32_t i = 0; i < writer->dimensions; i++)
			node->centres[centre_slot(writer->dimensions, child, i)] =
				writer->clusterer.centres[centre_slot(writer->dimensions, part, i)];
		node->radii[child] = division->radii[part];
		division->counts[child++] = division->counts[part];
	}
	division->parts = child;
}

static PoolStatus
write_subtree(TreeWriter *writer, const Subtree *subtree, PoolOffset *offset)
{
	Subtree child = {.members = subtree->members, .depth = subtree->depth + 1};
	Division division;
	InnerNode *inner;
	void *node;

	if (!divide(writer, subtree, &division))
		return write_leaf(writer, subtree, offset);
	ss_division_apply(&writer->clusterer, &division, subtree->members, subtree->count);
	POOL_TRY(add_node(writer, (Node){parts_in_use(&division), 0, subtree->parent}, offset, &node));
	inner = node;
	keep_spheres(writer, &division, inner);
	child.parent = *offset;
	for (uint32_t i = 0; i < division.parts; i++)
	{
		child.count = division.counts[i];
		child.radius = inner->radii[i];
		POOL_TRY(write_subtree(writer, &child, &inner->children[i]));
		inner->last_leaves[i] = writer->leaves;
		child.members += child.count;
	}
	return POOL_OK;
}

static uint32_t
leaf_limit(uint32_t count, uint32_t most)
{
	if (count < LEAST_LEAF_LIMIT)
		return LEAST_LEAF_LIMIT;
	return count < most ? count : most;
}

PoolStatus
ss_tree_write(PoolIndex *index, Member *members, uint32_t count, uint32_t dimensions, Run *run)
{
	const PoolHost *host = index->pool->host;
	TreeWriter writer = {
		.pool = index->pool,
		.shape = shape_of(index),
		.dimensions = dimensions,
		.small_leaf_count = leaf_limit(SMALL_LEAF_BYTES / dimensions, MOST_SMALL_LEAF_COUNT),
		.large_leaf_count = leaf_limit(LARGE_LEAF_BYTES / dimensions, MAX_LEAF_COUNT),
		.run.run = {.kind = RUN_TREE, .dimensions = dimensions}};
	Subtree all = {.members = members, .count = count, .radius = INFINITY};
	PoolStatus status;

	ss_clusterer_begin(&writer.clusterer, index, dimensions, count);
	writer.code = host->allocate(padded_dimensions(dimensions) * sizeof(int16_t));
	writer.least = host->allocate(dimensions * sizeof(double));
	writer.greatest = host->allocate(dimensions * sizeof(double));
	status = write_subtree(&writer, &all, &writer.run.run.root);
	*run = writer.run.run;
	run->nodes = writer.nodes.first;
	host->release(writer.code);
	host->release(writer.least);
	host->release(writer.greatest);
	ss_clusterer_end(&writer.clusterer);
	return status;
}
