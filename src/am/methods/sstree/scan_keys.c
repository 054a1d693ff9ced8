/*
 * Turns the executor's scan keys into an SstreeScan; see scan_keys.h.
 */
#include "postgres.h"

#include "am/methods/vectors/ball.h"
#include "am/methods/sstree/round.h"
#include "am/methods/sstree/scan_keys.h"
#include "am/methods/sstree/validate.h"
#include "am/repair/readiness.h"

static QueryVector
read_query(const VectorType *type, const ScanKeyData *key, Datum value)
{
	QueryVector query = {.metric = STRATEGY_METRIC(key->sk_strategy)};

	query.coordinates = type->unpack(value, &query.size);
	return query;
}

static void
search_from(SstreeScan *search, const QueryVector *query)
{
	search->query = query->coordinates;
	search->query_size = query->size;
	search->metric = query->metric;
}

static bool
searches_from(const SstreeScan *search, const QueryVector *query)
{
	return search->metric == query->metric && search->query_size == query->size &&
		   memcmp(search->query, query->coordinates, query->size) == 0;
}

/*
 * Has the centre as many dimensions as the indexed vectors?  If not, the scan must return rows for
 * a recheck, so that the operator raises its error as it would in a sequential scan.
 */
static bool
fits_index(IndexHandle *handle, Relation index, const QueryVector *centre)
{
	const VectorType *type = handle->index.shape;
	uint32 dimensions = 0;

	handle_begin_read(handle, index);
	handle_end(handle, index, sstree_dimensions(&handle->index, &dimensions));
	return dimensions == sstree_vector_dimensions(&type->shape, centre->coordinates, centre->size);
}

static void
read_ball(IndexHandle *handle, Relation index, const ScanKeyData *key, ScanKeys *keys)
{
	const VectorType *type = handle->index.shape;
	SstreeScan *search = &keys->search;
	uint64 rank;
	QueryVector centre;
	Ball ball;

	if ((key->sk_flags & SK_ISNULL) || !ball_unpack(key->sk_argument, type->type, &ball))
	{
		search->finished = true;
		keys->adds_nan = false;
		return;
	}
	centre = read_query(type, key, ball.centre);
	if (search->query == NULL)
		search_from(search, &centre);
	rank = sstree_distance_rank(ball.radius);
	if (!searches_from(search, &centre) || !fits_index(handle, index, &centre))
	{
		keys->needs_recheck = true;
		return;
	}
	if (search->last_rank == 0 || rank < search->last_rank)
		search->last_rank = rank;
	keys->adds_nan &= ball.holds_nan || rank == SSTREE_RANK_NAN;
}

void
scan_keys_read(IndexScanDesc scan, IndexHandle *handle, ScanKeys *keys)
{
	*keys = (ScanKeys){.orders = palloc(scan->numberOfOrderBys * sizeof(QueryVector)),
					   .search = {.traversal = sstree_traversal},
					   .adds_nan = true};
	for (int i = 0; i < scan->numberOfOrderBys; i++)
	{
		const ScanKeyData *key = &scan->orderByData[i];

		if (!(key->sk_flags & SK_ISNULL))
			keys->orders[keys->order_count++] =
				read_query(handle->index.shape, key, key->sk_argument);
	}
	if (keys->order_count > 0)
		search_from(&keys->search, &keys->orders[0]);
	for (int i = 0; i < scan->numberOfKeys; i++)
		read_ball(handle, scan->indexRelation, &scan->keyData[i], keys);
	keys->adds_nan &= keys->search.last_rank != 0 && keys->search.last_rank < SSTREE_RANK_NAN;
}

bool
scan_keys_advance(ScanKeys *keys)
{
	if (!keys->adds_nan)
		return false;
	keys->adds_nan = false;
	keys->search.position = (SstreeNeighbor){SSTREE_RANK_NAN - 1, PG_UINT64_MAX};
	keys->search.last_rank = SSTREE_RANK_NAN;
	keys->search.finished = false;
	return true;
}
