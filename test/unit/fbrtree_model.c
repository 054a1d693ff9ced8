/*
 * The oracle of the FBR-tree's tests: a pass over all rows.
 */
#include "fbrtree_model.h"

Spatial *
spatial_create(FbrShape shape, size_t most_rows)
{
	Spatial *model = test_allocate(sizeof(Spatial));

	model->shape = shape;
	model->index = (PoolIndex){.pool = &model->pool, .shape = &model->shape};
	model->rows = test_allocate((most_rows + 1) * sizeof(SpatialRow));
	model->keys = test_allocate((most_rows + 1) * fbr_key_length(&shape) * sizeof(double));
	test_pool_create(&model->pool, "pool", 0);
	return model;
}

void
spatial_destroy(Spatial *model)
{
	pool_close(&model->pool);
	free(model->keys);
	free(model->rows);
	free(model);
}

double *
spatial_key(const Spatial *model, RowId row)
{
	return model->keys + row * (size_t) fbr_key_length(&model->shape);
}

IndexEntry
spatial_entry(const Spatial *model, RowId row)
{
	if (model->rows[row].is_null)
		return (IndexEntry){.row = row, .flag = true};
	return fbr_test_key_entry(&model->shape, row, spatial_key(model, row));
}

RowId
spatial_add(Spatial *model, const double *key)
{
	RowId row = ++model->last_row;

	model->rows[row] = (SpatialRow){.present = true, .changed_at = ++model->clock};
	if (key != NULL)
		memcpy(spatial_key(model, row), key, fbr_key_length(&model->shape) * sizeof(double));
	else
		model->rows[row].is_null =
			fbr_test_entry(&model->shape, row, (uint64_t *) spatial_key(model, row)).flag;
	return row;
}

void
spatial_tidy(Spatial *model)
{
	model->index.wants_tidy = false;
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, fbrtree_ops.tidy(&model->index));
	pool_leave(&model->pool);
}

void
spatial_insert(Spatial *model, const double *key)
{
	IndexEntry entry = spatial_entry(model, spatial_add(model, key));

	pool_enter(&model->pool);
	CHECK_OK(&model->pool, fbrtree_ops.insert(&model->index, &entry));
	pool_leave(&model->pool);
	if (model->index.wants_tidy)
		spatial_tidy(model);
}

void
spatial_build(Spatial *model, size_t memory)
{
	FbrBuilder *builder = fbrtree_build_begin(&model->index, FBR_DEFAULT_FILL_PERCENT, memory);

	for (RowId row = 1; row <= model->last_row; row++)
	{
		IndexEntry entry = spatial_entry(model, row);

		if (model->rows[row].present)
			CHECK_OK(&model->pool, fbrtree_build_add(builder, &entry));
	}
	CHECK_OK(&model->pool, fbrtree_build_finish(builder));
}

typedef struct SpatialSweep
{
	IndexSweep sweep; /* first, so that it can be cast */
	const Spatial *model;
} SpatialSweep;

static bool
is_absent(IndexSweep *sweep, RowId row)
{
	return !((const SpatialSweep *) sweep)->model->rows[row].present;
}

void
spatial_sweep(Spatial *model, int percent)
{
	SpatialSweep sweep = {{.is_doomed = is_absent}, model};
	uint64_t doomed = 0;
	uint64_t kept = 0;

	model->clock++;
	for (SpatialRow *row = model->rows + 1; row <= model->rows + model->last_row; row++)
	{
		if (row->present && random_below(100) < (uint64_t) percent)
		{
			row->present = false;
			row->changed_at = model->clock;
			doomed++;
		}
		kept += row->present;
	}
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, fbrtree_ops.sweep(&model->index, &sweep.sweep));
	pool_leave(&model->pool);
	CHECK(sweep.sweep.removed == doomed && sweep.sweep.kept == kept);
}

static bool
is_wanted(const Spatial *model, const FbrQuery *query, RowId row)
{
	const FbrShape *shape = &model->shape;
	const double *key = spatial_key(model, row);
	bool inside = true;

	if (model->rows[row].is_null || !query->values)
		return model->rows[row].is_null && query->nulls;
	for (int i = 0; i < fbr_key_length(shape); i++)
	{
		if (isnan(key[i]) || (i >= shape->dimensions && key[i] < key[i - shape->dimensions]))
			return true;
		inside = inside && query->least[i] <= key[i] && key[i] <= query->most[i];
	}
	return inside;
}

Judge
judge_begin(Spatial *model, const FbrQuery *query, bool ordered)
{
	return (Judge){.model = model, .query = query, .ordered = ordered, .began_at = ++model->clock};
}

static bool
is_in_order(const FbrMatch *last, const FbrMatch *next)
{
	if (next->key == NULL || last->key == NULL)
		return next->key == NULL;
	if (last->distance == next->distance || (isnan(last->distance) && isnan(next->distance)))
		return last->row < next->row;
	return last->distance < next->distance || isnan(next->distance);
}

void
judge_matches(void *context, const FbrMatch *matches, uint32_t count)
{
	Judge *judge = context;
	Spatial *model = judge->model;

	for (const FbrMatch *match = matches; match < matches + count; match++)
	{
		SpatialRow *row = &model->rows[match->row];
		IndexEntry entry;

		CHECK(match->row >= 1 && match->row <= model->last_row);
		CHECK(row->present || row->changed_at > judge->began_at);
		CHECK(row->seen_in != judge->began_at);
		CHECK(is_wanted(model, judge->query, match->row));
		entry = spatial_entry(model, match->row);
		CHECK(entry.flag ? match->key == NULL
						 : match->key != NULL && memcmp(entry.body, match->key, entry.size) == 0);
		if (judge->ordered && !entry.flag)
		{
			double distance = fbr_test_distance(judge->query, match->key);

			CHECK(match->distance == distance || (isnan(distance) && isnan(match->distance)));
		}
		CHECK(!judge->ordered || judge->count == 0 || is_in_order(&judge->last, match) ||
			  (judge->query->ties_are_unordered && judge->last.key != NULL && match->key != NULL &&
			   judge->last.distance == match->distance));
		row->seen_in = judge->began_at;
		judge->last = *match;
		judge->count++;
	}
}

size_t
judge_end(const Judge *judge)
{
	const Spatial *model = judge->model;

	for (RowId row = 1; row <= model->last_row; row++)
		if (model->rows[row].present && model->rows[row].changed_at < judge->began_at &&
			model->rows[row].seen_in != judge->began_at)
			CHECK(!is_wanted(model, judge->query, row));
	return judge->count;
}

static void
judge_entry(void *judge, const IndexEntry *entry)
{
	CHECK(entry->prefix == 0 && (entry->size == 0) == entry->flag);
	judge_matches(judge, &(FbrMatch){.row = entry->row, .key = entry->body}, 1);
}

void
spatial_verify(Spatial *model)
{
	FbrQuery all = fbr_test_query(&model->shape, FBR_UNORDERED);
	Judge judge = judge_begin(model, &all, false);
	uint64_t leaked = 1;

	CHECK_OK(&model->pool, test_verify(&fbrtree_ops, &model->index, judge_entry, &judge, &leaked));
	CHECK(leaked == 0);
	judge_end(&judge);
}

typedef struct Drained
{
	FbrMatch *matches;
	double *keys;
	size_t key_length;
	uint32_t count;
} Drained;

static void
keep_drained(void *context, const FbrMatch *matches, uint32_t count)
{
	Drained *drained = context;

	for (uint32_t i = 0; i < count; i++, drained->count++)
	{
		drained->matches[drained->count] = matches[i];
		drained->matches[drained->count].key =
			memcpy(drained->keys + drained->count * drained->key_length, matches[i].key,
				   drained->key_length * sizeof(double));
	}
}

static int
compare_drained(const void *left, const void *right)
{
	return is_in_order(right, left) - is_in_order(left, right);
}

/* Does for a stalled cursor what a scan does. */
static void
judge_the_rest(Spatial *model, FbrCursor *cursor, Judge *judge)
{
	size_t length = (size_t) fbr_key_length(&model->shape);
	Drained drained = {calloc(model->last_row, sizeof(FbrMatch)),
					   calloc(model->last_row, length * sizeof(double)), length, 0};

	CHECK(drained.matches != NULL && drained.keys != NULL);
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, fbrtree_cursor_drain(cursor, &model->index, keep_drained, &drained));
	pool_leave(&model->pool);
	qsort(drained.matches, drained.count, sizeof(FbrMatch), compare_drained);
	if (drained.count > 0)
		judge_matches(judge, drained.matches, drained.count);
	free(drained.matches);
	free(drained.keys);
}

size_t
spatial_check_cursor(Spatial *model, const FbrQuery *query, size_t memory,
					 void (*between)(Spatial *model))
{
	FbrCursor *cursor = fbrtree_cursor_create(model->pool.host, &model->shape, memory);
	Judge judge = judge_begin(model, query, query->order != FBR_UNORDERED);
	FbrBatch batch;

	fbrtree_cursor_start(cursor, query);
	do
	{
		pool_enter(&model->pool);
		CHECK_OK(&model->pool, fbrtree_cursor_next(cursor, &model->index, &batch));
		pool_leave(&model->pool);
		if (between != NULL)
			between(model);
		if (batch.count > 0)
			judge_matches(&judge, batch.matches, batch.count);
		if (batch.is_stalled)
			judge_the_rest(model, cursor, &judge);
	} while (batch.more);
	fbrtree_cursor_destroy(cursor);
	return judge_end(&judge);
}

size_t
spatial_check_search(Spatial *model, const FbrQuery *query)
{
	Judge judge = judge_begin(model, query, false);

	pool_enter(&model->pool);
	CHECK_OK(&model->pool, fbrtree_search(&model->index, query, judge_matches, &judge));
	pool_leave(&model->pool);
	return judge_end(&judge);
}
