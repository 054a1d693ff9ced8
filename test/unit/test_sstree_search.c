/*
 * sstree's bounds at their very edges, and the kinds of search beside the plain scan.
 */
#include <math.h>

#include "index/sstree/leaf_fill.h"
#include "index/sstree/search.h"
#include "sstree_model.h"

static void
count_entry(void *count, const IndexEntry *entry)
{
	(*(size_t *) count)++;
}

/*
 * Asks for the entries at exactly one distance.  Any bound on them that is off by one bit, from
 * either side, loses some.
 */
static void
check_shell(SstreeScan scan, const SstreeNeighbor *all, size_t total, size_t which)
{
	uint64_t rank = all[which].rank;
	size_t ties = 0;
	size_t seen = 0;

	for (size_t i = 0; i < total; i++)
		ties += all[i].rank == rank;
	scan.position = (SstreeNeighbor){rank - 1, UINT64_MAX};
	scan.traversal = random_below(2);
	sstree_limit_simd(random_below(SSTREE_AVX512 + 1));
	CHECK_OK(&model.pool, sstree_visit(&model.index, &scan, rank, count_entry, &seen));
	CHECK(seen == ties);
}

/* Half of the queries are made far longer or shorter than the vectors. */
static void
stretch_query(const SstreeScan *scan, uint64_t *body)
{
	int exponent = (int) random_below(121) - 60;

	if (model.form->shape.coordinate_size != sizeof(float) || random_below(2) == 0)
		return;
	for (size_t i = 0; i < scan->query_size / sizeof(float); i++)
		((float *) body)[i] = ldexpf(((float *) body)[i], exponent);
}

static void
check_shells(const VectorForm *form, RowId rows, int queries)
{
	vector_memory_limit = 1U << 30;
	model_begin(form, rows);
	model_check_structure();
	for (int query = 0; query < queries * test_size(1, 30); query++)
	{
		uint64_t body[VECTOR_WORDS];
		SstreeScan scan = model_random_scan(body);
		SstreeNeighbor *all;
		size_t total;

		stretch_query(&scan, body);
		all = model_answer(&scan, &total);
		for (size_t which = 0; which < total; which += 1 + random_below(1 + which))
			check_shell(scan, all, total, which);
		check_shell(scan, all, total, total - 1);
		free(all);

		/* Some bounds matter only once the reach has fallen. */
		model_check_rounds(scan);
	}
	pool_close(&model.pool);
}

static const VectorForm *const float_forms[] = {&clustered_form, &lattice_form, &extreme_form,
												&parallel_form, &short_projected_form};

TEST(bounds_hold_at_their_edges)
{
	for (size_t i = 0; i < LENGTH(float_forms); i++)
	{
		VectorForm form = projected_form(float_forms[i], 0);

		check_shells(&form, 1200, 30);
		form.shape.forced_coarse = true;
		check_shells(&form, 600, 15);
	}
	check_shells(&point_form, 1200, 20);
}

TEST(projected_bounds_hold_at_their_edges)
{
	VectorForm staged = projected_form(&thin_form, 3);

	for (size_t i = 0; i < LENGTH(float_forms); i++)
	{
		VectorForm form =
			projected_form(float_forms[i], 2 + random_below(float_forms[i]->dimensions - 1));

		check_shells(&form, 1000, 24);
	}
	check_shells(&staged, 500, 20);
}

TEST(bounds_hold_for_sums_in_single_precision)
{
	VectorForm long_sums = rough_form(&parallel_form);

	for (size_t i = 0; i < LENGTH(float_forms); i++)
	{
		VectorForm form = rough_form(float_forms[i]);

		check_shells(&form, 800, 20);
	}
	long_sums.dimensions = 200;
	check_shells(&long_sums, 200, 12);
}

TEST(taxicab_bounds_hold_at_their_edges)
{
	for (size_t i = 0; i < LENGTH(float_forms); i++)
	{
		VectorForm form = i % 2 ? halved_form(float_forms[i]) : rough_form(float_forms[i]);

		form.shape.metrics = 1U << SSTREE_TAXICAB;
		check_shells(&form, 800, 10);
		form.shape.forced_coarse = true;
		check_shells(&form, 400, 6);
	}
}

TEST(bounds_hold_at_the_greatest_length)
{
	VectorForm form = long_form;

	form.dimensions = SSTREE_MAX_DIMENSIONS;
	check_shells(&form, 70, 4);
}

TEST(every_instruction_set_gives_the_same_distances)
{
	for (uint32_t dimensions = 1; dimensions < 200; dimensions++)
	{
		float a[200];
		float b[200];
		long double square = 0;
		long double product = 0;
		long double squares[2] = {0};
		double first[METRICS];

		for (uint32_t i = 0; i < dimensions; i++)
		{
			a[i] = (float) clustered_form.coordinate(dimensions, i);
			b[i] = (float) clustered_form.coordinate(dimensions + 1, i);
			square += ((long double) a[i] - b[i]) * ((long double) a[i] - b[i]);
			product += (long double) a[i] * b[i];
			squares[0] += (long double) a[i] * a[i];
			squares[1] += (long double) b[i] * b[i];
		}
		for (int simd = SSTREE_PORTABLE; simd <= SSTREE_AVX512; simd++)
		{
			CHECK((int) sstree_limit_simd(simd) <= simd);

			double got[METRICS] = {sstree_float_distance(a, b, dimensions),
								   sstree_float_cosine_distance(a, b, dimensions),
								   sstree_float_negative_product(a, b, dimensions)};

			if (simd == SSTREE_PORTABLE)
				memcpy(first, got, sizeof(got));
			CHECK(got[0] == first[0] && got[1] == first[1] && got[2] == first[2]);
		}
		CHECK(fabsl(first[0] - sqrtl(square)) <= 0x1p-45 * first[0]);
		CHECK(fabsl(first[1] - (1 - product / sqrtl(squares[0] * squares[1]))) <= 0x1p-45);
		CHECK(fabsl(first[2] + product) <= 0x1p-45 * sqrtl(squares[0] * squares[1]));
	}
}

TEST(ranks_order_as_distances_do)
{
	static const double ascending[] = {-INFINITY, -1e300,    -1, -0x1p-1074,
									   0,         0x1p-1074, 1,  INFINITY};

	for (size_t i = 0; i < LENGTH(ascending); i++)
	{
		uint64_t rank = sstree_distance_rank(ascending[i]);

		CHECK(sstree_rank_distance(rank) == ascending[i] && rank < sstree_distance_rank(-NAN));
		CHECK(rank > (i > 0 ? sstree_distance_rank(ascending[i - 1]) : 0));
	}
	CHECK(sstree_distance_rank(-0.0) == sstree_distance_rank(0.0));
}

/* What one round reads, as a share of all records. */
static double
share_read(SstreeMetric metric, uint64_t last_rank, uint32_t wanted)
{
	SstreeNeighbor *found = test_allocate(wanted * sizeof(SstreeNeighbor));
	uint64_t body[VECTOR_WORDS];
	uint64_t bytes = 0;
	Forest forest;
	SstreeWork work;
	int queries = 0;

	CHECK_OK(&model.pool, ss_forest_read(&model.pool, &forest));
	CHECK_OK(&model.pool, sstree_estimate(&model.index, &work));
	for (RowId row = MAX_ROWS + 1; row < MAX_ROWS + 10; row++)
	{
		IndexEntry query = vector_entry(model.form, row, body);
		SstreeScan scan = {.query = query.body,
						   .query_size = query.size,
						   .metric = metric,
						   .last_rank = last_rank};
		Search search = ss_search_make(&model.index, &forest, &scan);

		if (query.size == 0)
			continue;
		search.found = (RankHeap){found, 0, wanted};
		CHECK_OK(&model.pool, ss_search_execute(&search));
		bytes += search.read_bytes;
		queries++;
	}
	free(found);
	return (double) bytes / queries / (double) work.record_bytes;
}

TEST(every_metric_and_a_radius_prune)
{
	vector_memory_limit = 1U << 30;
	model_begin(&clustered_form, 12000);
	for (int metric = 0; metric < METRICS; metric++)
		CHECK(share_read(metric, 0, 10) < 0.1);
	CHECK(share_read(SSTREE_EUCLIDEAN, sstree_distance_rank(500), 12000) < 0.1);
	CHECK(share_read(SSTREE_EUCLIDEAN, 0, 12000) > 0.9);
	pool_close(&model.pool);
}

TEST(the_taxicab_distance_prunes)
{
	VectorForm form = rough_form(&clustered_form);

	vector_memory_limit = 1U << 30;
	model_begin(&form, 6000);
	CHECK(share_read(SSTREE_TAXICAB, 0, 10) < 0.15);
	pool_close(&model.pool);
}

/* All but one row in a hundred are copies of two vectors, one of which is zero. */
static double
repetitive(RowId row, uint32_t which)
{
	if (row > MAX_ROWS)
		return row % 2 == 0 ? which % 3 : 0.01;
	if (row % 100 != 0)
		return row % 2 == 0 ? which % 3 : 0;
	return clustered_form.coordinate(row, which);
}

TEST(a_search_beside_many_copies_reads_few_of_them)
{
	VectorForm form = {clustered_form.shape, 16, repetitive};

	vector_memory_limit = 1U << 30;
	for (int is_long = 0; is_long < 2; is_long++, form.dimensions = 256)
	{
		model_begin(&form, is_long ? 9000 : 30000);
		for (int metric = 0; metric < METRICS; metric++)
			CHECK(share_read(metric, 0, 10) < 0.05);
		model_sweep(10);
		model_check_structure();
		model_check_scan();
		pool_close(&model.pool);
	}
}

static bool
all_trees_are_projected(void)
{
	bool all = true;
	Forest forest;

	CHECK_OK(&model.pool, ss_forest_read(&model.pool, &forest));
	for (uint32_t i = 0; i < forest.pack_count; i++)
		all &= forest.packs[i].kind != PACK_TREE || forest.packs[i].projected;
	return all;
}

static double
uniform(RowId row, uint32_t which)
{
	return (double) (mix_word(row * 1000 + which) % 1000);
}

TEST(projection_is_chosen_where_it_pays)
{
	VectorForm form = thin_form;

	vector_memory_limit = 1U << 30;
	model_begin(&form, 2500);
	CHECK(all_trees_are_projected());
	model_check_structure();
	for (int i = 0; i < 4; i++)
		model_check_scan();
	pool_close(&model.pool);

	form.coordinate = uniform;
	model_begin(&form, 2500);
	CHECK(!all_trees_are_projected());
	pool_close(&model.pool);
}

TEST(codes_are_coarse_only_in_a_large_crowd)
{
	static _Alignas(8) float records[100][2 + 128];
	Member members[LENGTH(records)];
	LeafFiller filler;

	model_begin(&clustered_form, 0);
	for (size_t i = 0; i < LENGTH(records); i++)
	{
		for (uint32_t j = 0; j < 128; j++)
			records[i][2 + j] = (float) uniform(i, j);
		members[i] = (Member) records[i];
	}
	filler = ss_leaf_filler_make(&model.index, (Space){128, 0}, 128);
	CHECK(ss_leaf_prepare(&filler, members, LENGTH(members), 1000000) == COARSE_BITS);
	CHECK(ss_leaf_prepare(&filler, members, LENGTH(members), 9000) == FINE_BITS);
	ss_leaf_filler_release(&filler);
	pool_close(&model.pool);
}

/* Two rounds of each scan, some of them finished or with a radius, beside single ones. */
static void
check_batch(uint32_t count, uint32_t wanted)
{
	size_t words = model.form->dimensions;
	uint64_t *bodies = test_allocate(count * words * sizeof(uint64_t));
	SstreeScan *scans = test_allocate(sizeof(SstreeScan) * 2 * count);
	SstreeNeighbor *found = test_allocate(sizeof(SstreeNeighbor) * (count + 1) * wanted);
	SstreeNeighbor *alone = found + (size_t) count * wanted;
	uint32_t *counts = test_allocate(count * sizeof(uint32_t));

	for (size_t i = 0; i < count; i++)
	{
		scans[i] = model_random_scan(bodies + i * words);
		scans[i].last_rank = i % 5 == 1 ? sstree_distance_rank(0.25) : 0;
		scans[i].finished = i % 11 == 2;
		scans[count + i] = scans[i];
	}
	for (int round = 0; round < 2; round++)
	{
		CHECK_OK(&model.pool,
				 sstree_search_batch(&model.index, scans, count, wanted, found, counts));
		for (size_t i = 0; i < count; i++)
		{
			SstreeScan *single = &scans[count + i];
			uint32_t single_count = 0;

			if (!single->finished)
				CHECK_OK(&model.pool,
						 sstree_search(&model.index, single, wanted, alone, &single_count));
			CHECK(counts[i] == single_count && scans[i].finished == single->finished);
			CHECK(memcmp(found + i * wanted, alone, single_count * sizeof(SstreeNeighbor)) == 0);
		}
	}
	free(counts);
	free(found);
	free(scans);
	free(bodies);
}

TEST(a_batch_answers_as_single_scans_do)
{
	VectorForm unprunable = {clustered_form.shape, 92, uniform};

	vector_memory_limit = 1U << 30;
	model_begin(&short_projected_form, 0);
	check_batch(3, 5);
	model_insert_and_tidy(2000);
	check_batch(200, 7);
	pool_close(&model.pool);

	model_begin(&clustered_form, 20);
	check_batch(8200, 1);
	pool_close(&model.pool);

	/* Each search reads more than it may alone. */
	model_begin(&unprunable, 25000);
	check_batch(70, 3);
	pool_close(&model.pool);
}

/* A copy of the largest tree, as a device would keep it. */
typedef struct Copy
{
	SstreePart part;
	bool in_part;
	uint64_t locators[MAX_ROWS];
	uint32_t count;
	size_t entries;
} Copy;

static bool
choose_part(void *context, const SstreePart *part)
{
	Copy *copy = context;

	copy->in_part = copy->part.id == 0 && part->dimensions != 0;
	if (copy->in_part)
		copy->part = *part;
	return true;
}

static void
copy_entry(void *context, const IndexEntry *entry)
{
	Copy *copy = context;

	CHECK(model.present[entry->row]);
	copy->entries++;
	if (copy->in_part)
		copy->locators[copy->count++] = entry->prefix;
}

static void
take_copy(Copy *copy)
{
	memset(copy, 0, sizeof(*copy));
	CHECK_OK(&model.pool, sstree_list(&model.index, choose_part, copy_entry, copy));
	for (RowId row = 1; row <= model.last_row; row++)
		copy->entries -= model.present[row];
	CHECK(copy->entries == 0 && copy->count > 0 && copy->count <= copy->part.most_count);
}

TEST(a_copy_follows_the_parts_and_helps_a_scan)
{
	static Copy copy;
	uint64_t body[VECTOR_WORDS];
	SstreePart first;

	vector_memory_limit = 1U << 30;
	model_begin(&clustered_form, 1000);
	take_copy(&copy);
	first = copy.part;
	model_insert_and_tidy(300);
	take_copy(&copy);
	CHECK(copy.part.id == first.id && copy.part.removals == first.removals);
	model_sweep(5);
	take_copy(&copy);
	CHECK(copy.part.id == first.id && copy.part.removals != first.removals);
	for (int i = 0; i < 6; i++)
	{
		SstreeScan scan = model_random_scan(body);

		scan.skipped_parts = &copy.part.id;
		scan.skipped_count = 1;
		scan.locators = copy.locators;
		scan.locator_count = copy.count;
		model_check_rounds(scan);
	}
	model_sweep(50);
	take_copy(&copy);
	CHECK(copy.part.id > first.id);
	pool_close(&model.pool);
}
