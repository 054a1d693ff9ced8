/*
 * The host's means of using the device: checked calls, and memory that frees itself.
 */
#ifndef PMACCEL_GPU_DEVICE_H
#define PMACCEL_GPU_DEVICE_H

#include <utility>
#include <vector>

#include "gpu/cuda/kernels.h"

/* Thrown inside the library, and caught at its edge. */
struct Failure
{
	GpuStatus status;
	const char *action;
	const char *cause;
};

GpuDevice device_open(void (*pulse)());

uint32_t device_processors();

/* Throws unless the call succeeded. */
void check(cudaError_t error, const char *action);

/* Waits for all kernels and copies that were queued. */
void await_device(const char *action);

/* Checks a launch, and waits for the kernel to end. */
void await_kernel(cudaError_t launch_error, const char *action);

/* For destructors: a failure is thrown by the next check(). */
void device_free(void *memory) noexcept;

template <typename Item> class DeviceArray
{
  public:
	DeviceArray() = default;

	explicit DeviceArray(size_t count) : length(count)
	{
		void *memory = nullptr;

		if (count > 0)
			check(cudaMalloc(&memory, bytes()), "allocate device memory");
		items = static_cast<Item *>(memory);
	}

	explicit DeviceArray(const std::vector<Item> &values) : DeviceArray(values.size())
	{
		upload(values);
	}

	DeviceArray(DeviceArray &&other) noexcept
	{
		*this = std::move(other);
	}

	DeviceArray &operator=(DeviceArray &&other) noexcept
	{
		std::swap(items, other.items);
		std::swap(length, other.length);
		return *this;
	}

	~DeviceArray()
	{
		device_free(items);
	}

	Item *data() const
	{
		return items;
	}

	size_t bytes() const
	{
		return length * sizeof(Item);
	}

	void upload(const std::vector<Item> &values, size_t offset = 0)
	{
		if (!values.empty())
			check(cudaMemcpy(items + offset, values.data(), values.size() * sizeof(Item),
							 cudaMemcpyHostToDevice),
				  "copy to the device");
	}

	std::vector<Item> download(size_t count) const
	{
		std::vector<Item> values(count);

		if (count > 0)
			check(cudaMemcpy(values.data(), items, count * sizeof(Item), cudaMemcpyDeviceToHost),
				  "copy from the device");
		return values;
	}

  private:
	Item *items = nullptr;
	size_t length = 0;
};

/*
 * Device memory, and pinned host memory for the start of it.  The device copies to and from pinned
 * memory by itself, so such a copy is queued like a kernel, and the host need not wait for it.
 */
class Exchange
{
  public:
	Exchange() = default;
	Exchange(const Exchange &) = delete;

	/* Growing loses the contents. */
	void make_room(size_t host_bytes, size_t device_bytes);

	template <typename Item> Item *on_host(size_t offset) const
	{
		return reinterpret_cast<Item *>(pinned + offset);
	}

	template <typename Item> Item *on_device(size_t offset) const
	{
		return reinterpret_cast<Item *>(memory.data() + offset);
	}

	/* The host must leave these bytes alone until await_device() has returned. */
	void queue_upload(size_t start, size_t end) const;
	void queue_download(size_t start, size_t end) const;

  private:
	DeviceArray<char> memory;
	char *pinned = nullptr; /* kept until the process ends */
	size_t pinned_bytes = 0;
};

inline size_t
tiled_floats(uint32_t count, uint32_t dimensions)
{
	return size_t{tile_count(count)} * DEGREE * dimensions;
}

/* Points, with the memory that they lie in. */
struct PointSet
{
	DeviceArray<float> memory;
	Points points = {};

	PointSet() = default;

	PointSet(uint32_t count, uint32_t dimensions)
		: memory(tiled_floats(count, dimensions)), points{memory.data(), count, dimensions}
	{
	}
};

#endif
