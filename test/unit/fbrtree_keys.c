/*
 * Keys and queries for the FBR-tree's tests.
 */
#include "fbrtree_keys.h"

#include <float.h>

#include "support.h"

#define ROWS_PER_STRETCH 70
#define NULL_ODDS 19
#define EXTREME_ODDS 13
#define BUILD_MEMORY 2048

static double
fraction(uint64_t noise)
{
	return (double) (noise >> 11) * 0x1p-53;
}

static double
coordinate(RowId row, int axis)
{
	uint64_t stretch = mix_word(test_seed + row / ROWS_PER_STRETCH);
	double noise = fraction(mix_word(mix_word(test_seed + row) + (uint64_t) axis));

	switch (stretch % 6)
	{
		case 0:
			return FBR_TEST_SPAN * fraction(mix_word(stretch + (uint64_t) axis)) + noise;
		case 1:
			return (double) row / 16;
		case 2:
			return 42;
		case 3:
			return axis == 0 ? 500 + DBL_EPSILON * 512 * floor(noise * 8) : floor(noise * 4) * 100;
		default:
			return FBR_TEST_SPAN * noise;
	}
}

IndexEntry
fbr_test_key_entry(const FbrShape *shape, RowId row, const double *key)
{
	return (IndexEntry){
		.row = row, .size = (uint32_t) (fbr_key_length(shape) * sizeof(double)), .body = key};
}

IndexEntry
fbr_test_entry(const void *shape, RowId row, uint64_t *body)
{
	static const double extremes[] = {NAN,      INFINITY, -INFINITY, -0.0,  DBL_MAX,
									  -DBL_MAX, 1e200,    1e-200,    5e-324};
	const FbrShape *form = shape;
	uint64_t noise = mix_word(mix_word(test_seed) ^ row);
	double *key = (double *) body;

	if (noise % NULL_ODDS == 0)
		return (IndexEntry){.row = row, .flag = true};
	for (int axis = 0; axis < form->dimensions; axis++)
	{
		uint64_t size = mix_word(noise + (uint64_t) axis);

		key[axis] = coordinate(row, axis);
		if (form->boxes)
			key[form->dimensions + axis] =
				key[axis] + (size % 3 == 0 ? 0 : 1 / (fraction(size) + 0.003));
	}
	if (noise % EXTREME_ODDS == 0)
		key[(noise >> 16) % (uint64_t) fbr_key_length(form)] =
			extremes[(noise >> 40) % LENGTH(extremes)];
	return fbr_test_key_entry(form, row, key);
}

PoolStatus
fbr_test_build(PoolIndex *index, IndexEntry *entries, size_t count)
{
	FbrBuilder *builder = fbrtree_build_begin(index, FBR_DEFAULT_FILL_PERCENT, BUILD_MEMORY);

	for (size_t i = 0; i < count; i++)
		CHECK_OK(index->pool, fbrtree_build_add(builder, &entries[i]));
	return fbrtree_build_finish(builder);
}

/* Through hypot(), which does not overflow or underflow where the tree's own measure does. */
double
fbr_test_distance(const FbrQuery *query, const double *key)
{
	const FbrShape *shape = query->context;
	const double *high = shape->boxes ? key + shape->dimensions : key;
	double distance = 0;
	double error = query->slack;

	if (query->order == FBR_ASCENDING || query->order == FBR_DESCENDING)
		return query->order == FBR_ASCENDING ? high[query->axis] : -key[query->axis];
	for (int axis = 0; axis < shape->dimensions; axis++)
	{
		double below = key[axis] - query->target[shape->dimensions + axis];
		double above = query->target[axis] - high[axis];
		double gap = isnan(below) || isnan(above) ? NAN : fmax(fmax(below, above), 0);

		if (query->order == FBR_EUCLIDEAN)
			distance = hypot(distance, gap);
		else
			distance = query->order == FBR_TAXICAB ? distance + gap : fmax(distance, gap);
	}

	/* Errs by as much as the query says that it may. */
	for (int axis = 0; axis < shape->dimensions && query->extent_slack > 0; axis++)
		error += query->extent_slack * (high[axis] - key[axis]);
	return error == 0 ? distance : distance + 0.99 * error * sin(key[0]);
}

FbrQuery
fbr_test_query(const FbrShape *shape, FbrOrder order)
{
	FbrQuery query = {.distance = fbr_test_distance, .context = (void *) shape};

	fbr_query_reset(&query, shape);
	query.nulls = true;
	query.order = order;
	return query;
}

typedef struct Sought
{
	RowId row;
	int times;
} Sought;

static void
count_row(void *context, const FbrMatch *matches, uint32_t count)
{
	Sought *sought = context;

	for (uint32_t i = 0; i < count; i++)
		sought->times += matches[i].row == sought->row;
}

static PoolStatus
run_cursor(PoolIndex *index, const FbrQuery *query, Sought *sought)
{
	FbrCursor *cursor = fbrtree_cursor_create(index->pool->host, index->shape, 0);
	FbrBatch batch = {.more = true};
	PoolStatus status = POOL_OK;

	fbrtree_cursor_start(cursor, query);
	while (batch.more && status == POOL_OK)
	{
		status = fbrtree_cursor_next(cursor, index, &batch);
		count_row(sought, batch.matches, batch.count);
	}
	fbrtree_cursor_destroy(cursor);
	return status;
}

PoolStatus
fbr_test_search(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	FbrQuery query =
		fbr_test_query(index->shape, entry->row % 3 == 1 ? FBR_EUCLIDEAN : FBR_UNORDERED);
	const double *key = entry->body;
	Sought sought = {entry->row, 0};

	query.values = !entry->flag;
	query.nulls = entry->flag;
	for (size_t i = 0; i < entry->size / sizeof(double); i++)
		if (!isnan(key[i]))
			query.least[i] = query.most[i] = key[i];
	POOL_TRY(entry->row % 3 == 0 ? fbrtree_search(index, &query, count_row, &sought)
								 : run_cursor(index, &query, &sought));
	*found = sought.times == 1;
	return POOL_OK;
}
