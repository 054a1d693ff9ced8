/*
 * The batched lookups of b3tree, cceh, buckethash and wbtree against a list of their entries: as
 * built, after inserts, and after a sweep.
 */
#include "b3tree_keys.h"
#include "buckethash_keys.h"
#include "cceh_keys.h"
#include "support.h"
#include "wbtree_keys.h"

#define ROWS 6000
#define GROUPS 40

typedef struct Structure
{
	const IndexOps *ops;
	const void *shape;
	LookUpWords *look_up;
	PoolStatus (*build)(PoolIndex *index, IndexEntry *entries, size_t count);
} Structure;

typedef struct Model
{
	IndexSweep sweep; /* first, so that it can be cast */
	const Structure *structure;
	Pool pool;
	PoolIndex index;
	IndexEntry entries[ROWS + 1]; /* by row */
	bool present[ROWS + 1];
} Model;

/* Most words have one row or a few.  Some have hundreds, and the extreme ones have both flags. */
static IndexEntry
random_entry(const Model *model, RowId row)
{
	uint64_t kind = random_below(100);

	if (kind < 2)
		return (IndexEntry){.row = row, .prefix = -random_below(2), .flag = random_below(2)};
	if (kind < 10)
		return (IndexEntry){.row = row, .prefix = mix_word(1 + random_below(2))};
	if (kind < 40 && row > 1)
		return (IndexEntry){.row = row, .prefix = model->entries[1 + random_below(row - 1)].prefix};
	return (IndexEntry){.row = row, .prefix = random_word(), .flag = kind == 99};
}

static void
check_answer(const Model *model, uint64_t word, bool flag, const Lookup *lookup)
{
	uint32_t expected = 0;

	for (RowId row = 1; row <= ROWS; row++)
	{
		const IndexEntry *entry = &model->entries[row];
		uint32_t times_listed = 0;

		if (!model->present[row] || entry->prefix != word || entry->flag != flag)
			continue;
		for (uint32_t i = 0; i < lookup->count; i++)
			times_listed += lookup->rows[i] == row;
		CHECK(times_listed == 1);
		expected++;
	}
	CHECK(lookup->count == expected);
}

/* To be unsure of everything would be no wrong answer, so most must be sure. */
static void
check_lookups(Model *model)
{
	uint32_t asked = 0;
	uint32_t sure = 0;

	for (int group = 0; group < GROUPS; group++)
	{
		uint32_t count = 1 + (uint32_t) random_below(LOOKUP_GROUP);
		bool flag = group % 8 == 0;
		uint64_t words[LOOKUP_GROUP];
		Lookup lookups[LOOKUP_GROUP];

		for (uint32_t i = 0; i < count; i++)
			words[i] = model->entries[1 + random_below(ROWS)].prefix + (random_below(4) == 0);
		CHECK_OK(&model->pool,
				 IN_EPOCH(&model->pool,
						  model->structure->look_up(&model->index, words, count, flag, lookups)));
		for (uint32_t i = 0; i < count; i++)
			if (lookups[i].count != LOOKUP_UNSURE)
			{
				check_answer(model, words[i], flag, &lookups[i]);
				sure++;
			}
		asked += count;
	}
	CHECK(sure > asked / 3);
}

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	return !((const Model *) sweep)->present[row];
}

static void
run_lookups(const Structure *structure)
{
	Model *model = test_allocate(sizeof(Model));
	IndexEntry *built = test_allocate(ROWS / 2 * sizeof(IndexEntry));

	model->structure = structure;
	model->index = (PoolIndex){.pool = &model->pool, .shape = structure->shape};
	test_pool_create(&model->pool, "pool", 0);
	for (RowId row = 1; row <= ROWS; row++)
	{
		model->entries[row] = random_entry(model, row);
		model->present[row] = row <= ROWS / 2;
	}
	memcpy(built, &model->entries[1], ROWS / 2 * sizeof(IndexEntry));
	CHECK_OK(&model->pool,
			 IN_EPOCH(&model->pool, structure->build(&model->index, built, ROWS / 2)));
	check_lookups(model);
	for (RowId row = ROWS / 2 + 1; row <= ROWS; row++)
	{
		CHECK_OK(&model->pool, IN_EPOCH(&model->pool, structure->ops->insert(
														  &model->index, &model->entries[row])));
		model->present[row] = true;
	}
	check_lookups(model);
	if (structure->ops->tidy != NULL)
	{
		CHECK_OK(&model->pool, IN_EPOCH(&model->pool, structure->ops->tidy(&model->index)));
		check_lookups(model);
	}
	for (RowId row = 1; row <= ROWS; row++)
		model->present[row] = random_below(4) != 0;
	model->sweep = (IndexSweep){.is_doomed = is_doomed};
	CHECK_OK(&model->pool,
			 IN_EPOCH(&model->pool, structure->ops->sweep(&model->index, &model->sweep)));
	check_lookups(model);
	pool_close(&model->pool);
	free(built);
	free(model);
}

TEST(b3tree_looks_up_groups)
{
	run_lookups(&(Structure){&b3tree_ops, &word_form, b3tree_look_up, test_build});
}

TEST(b3tree_looks_up_groups_in_plain_leaves)
{
	TestForm form = word_form;

	form.is_plain = true;
	run_lookups(&(Structure){&b3tree_ops, &form, b3tree_look_up, test_build});
}

TEST(cceh_looks_up_groups)
{
	run_lookups(&(Structure){&cceh_ops, &hashes_as_in_use, cceh_look_up, hashed_build});
}

TEST(buckethash_looks_up_groups)
{
	run_lookups(&(Structure){&buckethash_ops, NULL, buckethash_look_up, bh_test_build});
}

TEST(wbtree_looks_up_groups)
{
	run_lookups(&(Structure){&wbtree_ops, &wb_tiny_random, wbtree_look_up, wb_test_build});
	run_lookups(&(Structure){&wbtree_ops, &wb_middling, wbtree_look_up, wb_test_build});
}
