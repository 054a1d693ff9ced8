#include "gpu/cuda/cluster.h"

#include <math.h>

/* Beyond this, assigning the points costs more than the better tree saves. */
constexpr uint32_t MAX_CLUSTERS = 1024;

/* The centres are fitted to a sample; only the last assignment reads all points. */
constexpr uint32_t SAMPLES_PER_CLUSTER = 32;
constexpr int FITTING_ROUNDS = 4;

/* The centres are clustered in their turn, so many to a cluster, to order the clusters. */
constexpr uint32_t CENTRES_PER_CLUSTER = 4;

/* Fills the device, and keeps each launch too short to be taken for a hang. */
constexpr uint32_t ASSIGNED_TILES_PER_PROCESSOR = 32;

static std::vector<uint32_t>
first_numbers(uint32_t count)
{
	std::vector<uint32_t> numbers(count);

	for (uint32_t i = 0; i < count; i++)
		numbers[i] = i;
	return numbers;
}

PointSet
gather_points(const Points &points, const DeviceArray<uint32_t> &order, uint32_t count)
{
	PointSet copies(count, points.dimensions);

	await_kernel(launch_gather(points, order.data(), copies.points), "gather vectors");
	return copies;
}

/* One point from each of so many equal stretches; not the first, in case the data is periodic. */
static PointSet
sample_points(const Points &points, uint32_t count)
{
	std::vector<uint32_t> chosen(count);

	for (uint64_t i = 0; i < count; i++)
	{
		uint64_t fraction = (i * 0x9e3779b97f4a7c15U) >> 32;

		chosen[i] = i * points.count / count + (fraction * (points.count / count) >> 32);
	}
	return gather_points(points, DeviceArray<uint32_t>(chosen), count);
}

namespace
{

class Clustering
{
  public:
	Clustering(const Points &points, const Points &centres)
		: clusters(points.count), places(points.count), sizes(centres.count), starts(centres.count),
		  order(points.count), partition{points,        centres,      clusters.data(),
										 places.data(), sizes.data(), starts.data(),
										 order.data()}
	{
	}

	/* Sorts the points by their nearest centre, with the clusters in the given sequence. */
	void sort(const std::vector<uint32_t> &sequence)
	{
		std::vector<uint32_t> offsets(sequence.size());
		uint32_t total = 0;

		sizes.upload(offsets);
		assign();

		std::vector<uint32_t> counts = sizes.download(sequence.size());

		for (uint32_t cluster : sequence)
		{
			offsets.at(cluster) = total;
			total += counts[cluster];
		}
		starts.upload(offsets);
		await_kernel(launch_place(partition), "sort vectors by cluster");
	}

	void fit_centres()
	{
		for (int round = 0; round < FITTING_ROUNDS; round++)
		{
			sort(first_numbers(partition.centres.count));
			await_kernel(launch_average(partition), "move the centres of clusters");
		}
	}

	DeviceArray<uint32_t> take_order()
	{
		return std::move(order);
	}

  private:
	void assign() const
	{
		uint32_t step = device_processors() * ASSIGNED_TILES_PER_PROCESSOR * DEGREE;

		for (uint32_t first = 0; first < partition.points.count; first += step)
		{
			Partition slice = partition;
			uint32_t rest = partition.points.count - first;

			slice.points.tiles = partition.points.at(first);
			slice.points.count = rest < step ? rest : step;
			slice.clusters += first;
			slice.places += first;
			await_kernel(launch_assign(slice), "assign vectors to clusters");
		}
	}

	DeviceArray<uint32_t> clusters;
	DeviceArray<uint32_t> places;
	DeviceArray<uint32_t> sizes;
	DeviceArray<uint32_t> starts;
	DeviceArray<uint32_t> order;
	Partition partition;
};

} // namespace

static PointSet
find_centres(const Points &points, uint32_t count)
{
	uint32_t sample_size = count * SAMPLES_PER_CLUSTER;
	PointSet sample =
		sample_points(points, sample_size < points.count ? sample_size : points.count);
	PointSet centres = sample_points(sample.points, count);

	Clustering(sample.points, centres.points).fit_centres();
	return centres;
}

static DeviceArray<uint32_t>
order_by_clusters(const Points &points, uint32_t cluster_count)
{
	cluster_count -= cluster_count % CENTRE_GROUP;
	if (cluster_count == 0)
		return DeviceArray<uint32_t>(first_numbers(points.count));

	PointSet centres = find_centres(points, cluster_count);
	std::vector<uint32_t> sequence =
		order_by_clusters(centres.points, cluster_count / CENTRES_PER_CLUSTER)
			.download(cluster_count);
	Clustering clustering(points, centres.points);

	clustering.sort(sequence);
	return clustering.take_order();
}

DeviceArray<uint32_t>
cluster_order(const Points &points)
{
	/* The paper's rule of thumb. */
	auto cluster_count = static_cast<uint32_t>(sqrt(points.count / 2.0));

	return order_by_clusters(points, cluster_count < MAX_CLUSTERS ? cluster_count : MAX_CLUSTERS);
}
