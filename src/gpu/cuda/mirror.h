/*
 * A mirror: vectors that were sent to the device, and the tree that is built over them there.
 */
#ifndef PMACCEL_GPU_MIRROR_H
#define PMACCEL_GPU_MIRROR_H

#include "gpu/cuda/device.h"
#include "gpu/cuda/margins.h"

struct GpuMirror
{
	GpuMirror(const GpuShape &shape, uint32_t capacity);

	void add(uint64_t tag, const void *vector);
	GpuMirrorFacts finish(uint32_t fanout);

	static uint64_t peak_bytes(const GpuShape &shape, uint32_t capacity);

	uint32_t leaf_count() const
	{
		return tile_count(tree.vectors.count);
	}

	size_t leaf_bytes() const
	{
		return tile_bytes(shape.dimensions);
	}

	GpuShape shape;
	Tree tree = {};
	std::vector<uint64_t> tags; /* by position in the tree */
	LengthRange lengths;
	double nodes_read = 0; /* by a typical PSB search in one block */

  private:
	void send_staged();
	void pack_leaves();
	void build_levels(uint32_t fanout);

	PointSet vectors;
	PointSet centres;
	DeviceArray<float> radii;
	DeviceArray<InnerNode> nodes;

	/* Until it is finished. */
	std::vector<float> staged; /* whole tiles */
	uint32_t sent = 0;
	std::vector<std::vector<char>> probes;
};

#endif
