/*
 * The check of the kernels.  It uses only the library's interface, and runs on a GPU or on the
 * shim.
 */
#ifndef PMACCEL_GPU_CHECK_H
#define PMACCEL_GPU_CHECK_H

#include <stddef.h>

#include <vector>

#include "gpu/library.h"

/* Thrown by a check that fails. */
struct Mismatch
{
	const char *what;
};

void expect(bool condition, const char *what);
void expect_ok(GpuStatus status);

/* Seeds the next two from PMACCEL_SEED, or else from the clock. */
uint64_t choose_seed();

/* Until then their seed is 0.  The first is in [0, 1). */
double uniform();
double gaussian();

/* Coordinates as the library takes them. */
class Vectors
{
  public:
	explicit Vectors(const GpuShape &shape) : shape(shape)
	{
	}

	void reserve(size_t count)
	{
		bytes.reserve(count * shape.coordinate_size * shape.dimensions);
	}

	void append(double coordinate);
	double coordinate(size_t vector, uint32_t dimension) const;

	size_t count() const
	{
		return bytes.size() / shape.coordinate_size / shape.dimensions;
	}

	const void *operator[](size_t vector) const
	{
		return &bytes[vector * shape.coordinate_size * shape.dimensions];
	}

	GpuShape shape;

  private:
	std::vector<char> bytes;
};

/* Gaussian clusters, with centres uniform in [0, 10000], as in the paper. */
class Clusters
{
  public:
	Clusters(uint32_t count, uint32_t dimensions);
	void draw(Vectors &vectors) const;

  private:
	std::vector<double> centres;
};

/* Vectors on the device, split evenly among some mirrors.  A vector's tag is its number. */
class Mirrors
{
  public:
	Mirrors(const Vectors &vectors, uint32_t count, uint32_t fanout);
	Mirrors(const Mirrors &) = delete;
	~Mirrors();

	std::vector<GpuMirror *> mirrors;
	GpuMirrorFacts facts = {}; /* of the last */
};

/* One call's queries, and their answers. */
class Searches
{
  public:
	Searches(const Mirrors &mirrors, const Vectors &vectors, uint32_t wanted, GpuKernel kernel);
	Searches(const Searches &) = delete;

	void run(size_t first, size_t count);

	std::vector<GpuQuery> queries;
	GpuTally tally = {};

  private:
	std::vector<uint64_t> candidates;
};

/* From one query to every vector, by plain loops on the CPU. */
std::vector<double> exact_distances(const Vectors &data, const Vectors &queries, size_t query);

/* Holds an answer to the library's promise, and returns how many neighbours it settles. */
size_t verify_answer(const GpuQuery &query, const std::vector<double> &distances);

/* These print a line of TAP for each check, and return the number that failed. */
int check_kernels(bool full);
int check_workloads(const GpuDevice &device, bool full);

bool report(const char *name, const char *mismatch);

template <typename Check>
bool
passes(const char *name, Check check)
{
	try
	{
		check();
	}
	catch (const Mismatch &mismatch)
	{
		return report(name, mismatch.what);
	}
	return report(name, nullptr);
}

#endif
