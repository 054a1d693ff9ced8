#include "gpu/cuda/mirror.h"

#include "gpu/cuda/cluster.h"
#include "gpu/cuda/search.h"

/* Large enough for a copy to the device to reach its full speed. */
constexpr size_t STAGED_FLOATS = size_t{1} << 20;

/* Enough to tell data that prunes from data that does not. */
constexpr uint32_t PROBES = 4;
constexpr uint32_t PROBE_CANDIDATES = 32;

/* The order of the vectors, and the two arrays from which it is made. */
constexpr uint64_t SORTING_BYTES = 3 * sizeof(uint32_t);

uint64_t
GpuMirror::peak_bytes(const GpuShape &shape, uint32_t capacity)
{
	/* The vectors as sent and in order; the centres, of the clusters or in the tree, take less. */
	uint64_t tiles = 2 * uint64_t{tile_count(capacity)} + tile_count(capacity) / 8 + 4;

	return tiles * DEGREE * (shape.dimensions * sizeof(float) + SORTING_BYTES);
}

GpuMirror::GpuMirror(const GpuShape &shape, uint32_t capacity)
	: shape(shape), vectors(capacity, shape.dimensions)
{
	tags.reserve(capacity);
}

void
GpuMirror::send_staged()
{
	vectors.memory.upload(staged, tiled_floats(sent, shape.dimensions));
	sent = tags.size();
	staged.clear();
}

void
GpuMirror::add(uint64_t tag, const void *vector)
{
	uint32_t capacity = vectors.points.count;

	if (tags.size() == capacity)
		throw Failure{GPU_FAILED, "add a vector", "the mirror is full"};
	if (tags.size() % DEGREE == 0)
	{
		if (staged.size() >= STAGED_FLOATS)
			send_staged();
		staged.resize(staged.size() + tiled_floats(DEGREE, shape.dimensions));
	}
	if (tags.size() % (capacity / PROBES + 1) == 0)
	{
		const auto *bytes = static_cast<const char *>(vector);

		probes.emplace_back(bytes, bytes + shape.dimensions * shape.coordinate_size);
	}

	float *target = Points{staged.data(), 0, shape.dimensions}.at(tags.size() - sent);
	double length = convert_vector(shape, vector, target, DEGREE);

	lengths.include({length, length});
	tags.push_back(tag);
}

/* Every leaf but the last is full, as in the paper. */
void
GpuMirror::pack_leaves()
{
	uint32_t count = tags.size();
	Points as_sent = {vectors.points.tiles, count, shape.dimensions};
	DeviceArray<uint32_t> order = cluster_order(as_sent);
	std::vector<uint64_t> ordered_tags;

	vectors = gather_points(as_sent, order, count);
	ordered_tags.reserve(count);
	for (uint32_t source : order.download(count))
		ordered_tags.push_back(tags.at(source));
	tags.swap(ordered_tags);
}

/* Where each level starts among the nodes, and where the last one ends. */
static std::vector<uint32_t>
plan_nodes(uint32_t leaf_count, uint32_t fanout, std::vector<InnerNode> &nodes)
{
	std::vector<uint32_t> starts = {0};
	uint32_t first_child = 0;
	uint32_t children = leaf_count;

	for (uint32_t span = 1; span == 1 || children > 1; span *= fanout)
	{
		uint32_t count = (children + fanout - 1) / fanout;
		uint32_t end = starts.back() + count;

		for (uint32_t i = 0; i < count; i++)
		{
			uint32_t child = i * fanout;

			nodes.push_back({end + i / fanout, first_child + child,
							 children - child < fanout ? children - child : fanout, child * span,
							 span});
		}
		first_child = starts.back();
		children = count;
		starts.push_back(end);
	}
	return starts;
}

void
GpuMirror::build_levels(uint32_t fanout)
{
	std::vector<InnerNode> plan;
	uint32_t children = tile_count(vectors.points.count);
	std::vector<uint32_t> starts = plan_nodes(children, fanout, plan);
	uint32_t node_count = plan.size();

	nodes = DeviceArray<InnerNode>(plan);
	centres = PointSet(node_count * DEGREE, shape.dimensions);
	radii = DeviceArray<float>(centres.points.count);
	tree = {vectors.points, centres.points, radii.data(), nodes.data(), node_count - 1, fanout};
	for (size_t level = 0; level + 1 < starts.size(); level++)
	{
		await_kernel(launch_enclose(tree, starts[level], children), "compute bounding spheres");
		children = starts[level + 1] - starts[level];
	}
}

GpuMirrorFacts
GpuMirror::finish(uint32_t fanout)
{
	send_staged();
	staged = std::vector<float>();
	if (tags.empty())
	{
		vectors = PointSet();
		return {};
	}
	pack_leaves();
	build_levels(fanout);
	nodes_read = probe_mirror(this, probes, PROBE_CANDIDATES);
	probes.clear();
	return {tags.size(),
			vectors.memory.bytes() + centres.memory.bytes() + radii.bytes() + nodes.bytes(),
			nodes_read / leaf_count()};
}
