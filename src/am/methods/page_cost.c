/*
 * Prices a pool's pages by how much of it is in memory; see page_cost.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "optimizer/cost.h"
#include "utils/spccache.h"
#include "utils/timestamp.h"

#include "am/heap/residency.h"
#include "am/methods/page_cost.h"
#include "am/pools/handle.h"

/*
 * To ask the kernel would take longer than to read so few pages.  We price them between cached and
 * cold, at half of what PostgreSQL does.
 */
#define PAGES_WITHOUT_ASKING 32
#define UNKNOWN_PAGE_SHARE 0.5

/* Of seq_page_cost.  A cached page needs no copy, but a process faults when it first touches one.
 */
#define CACHED_PAGE_SHARE 0.5

/*
 * A sample takes several microseconds of system calls, which a short statement would notice.  A
 * pool that is in use and wholly in memory tends to stay there, so that answer lasts for a while.
 */
#define WARM_SAMPLE_MS 1000

/* A cold pool warms quickly, so any other answer lasts only until the next statement. */
static bool
sample_is_current(const IndexHandle *handle)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();

	return handle->sampled_at == now ||
		   (handle->share_in_memory == 1 && handle->sampled_at < now &&
			!TimestampDifferenceExceeds(handle->sampled_at, now, WARM_SAMPLE_MS));
}

static double
pool_share_in_memory(const IndexOptInfo *info)
{
	Relation index = index_open(info->indexoid, NoLock);
	IndexHandle *handle = handle_get(index);
	const Pool *pool = &handle->pool;

	if (!sample_is_current(handle) && handle_try_begin_open(handle, index))
	{
		handle->share_in_memory =
			pool->medium == POOL_MEDIUM_PMEM
				? 1
				: share_of_mapping_in_memory(pool->base,
											 Min(pool_header(pool)->space.used, pool->mapped));
		handle->sampled_at = GetCurrentStatementStartTimestamp();
		handle_end(handle, index, POOL_OK);
	}
	index_close(index, NoLock);
	return handle->share_in_memory;
}

static Cost
cost_of_pages(const IndexOptInfo *index, double pages, bool are_scattered)
{
	double unknown = index->hypothetical ? pages : Min(pages, PAGES_WITHOUT_ASKING);
	double cached = pages > unknown ? (pages - unknown) * pool_share_in_memory(index) : 0;
	double random_cost;
	double sequential_cost;

	get_tablespace_page_costs(index->reltablespace, &random_cost, &sequential_cost);
	return cached * CACHED_PAGE_SHARE * Min(sequential_cost, random_cost) +
		   (unknown * UNKNOWN_PAGE_SHARE + (pages - unknown - cached)) *
			   (are_scattered ? random_cost : sequential_cost);
}

Cost
scattered_pages_cost(PlannerInfo *root, const IndexOptInfo *index, double pages, double scans,
					 double loops)
{
	if (scans * loops <= 1)
		return cost_of_pages(index, pages, true);
	pages = index_pages_fetched(pages * scans * loops, index->pages, index->pages, root);
	return cost_of_pages(index, pages, true) / loops;
}

Cost
whole_pool_cost(const IndexOptInfo *index)
{
	return cost_of_pages(index, index->pages, false);
}
