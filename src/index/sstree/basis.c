/*
 * Projection is done in integers, without error.  So the bounds that follow from it hold for any
 * matrix, given its gain: the directions need not be exactly principal, nor exactly orthogonal.
 */
#include "index/sstree/basis.h"

#include <stdlib.h>

#include "index/sstree/chain.h"

/* With this, no sum overflows 32 bits, and no squared length 64. */
#define GAIN_LIMIT (UINT64_C(1) << 31)

/* Keeps the inverse of a detail's step finite. */
#define LEAST_STEP 0x1p-100

Space
ss_basis_space(const BasisView *basis, uint32_t width)
{
	uint32_t used = basis->components < basis->dimensions ? basis->components : basis->dimensions;

	/* A last stage that would be less than a third full is not worth its cache line. */
	uint32_t stages = (used - (width - 1) + DETAIL_COMPONENTS * 2 / 3) / DETAIL_COMPONENTS;

	return (Space){width, stages > 0 ? stages : 1};
}

static bool
is_possible(const BasisView *basis)
{
	return basis->dimensions <= SSTREE_MAX_DIMENSIONS && basis->components <= MAX_COMPONENTS &&
		   basis->components % COMPONENT_BLOCK == 0 && basis->space.width > 1 &&
		   basis->space.width <= basis->components && basis->space.width <= basis->dimensions &&
		   basis->space.stages == ss_basis_space(basis, basis->space.width).stages &&
		   basis->gain > 0 && basis->gain < GAIN_LIMIT;
}

PoolStatus
ss_basis_read(Pool *pool, PoolOffset page, BasisView *basis)
{
	ChainCursor cursor = chain_cursor(pool, page);
	const Basis *stored;
	BasisView view;

	*basis = (BasisView){0};
	if (!ss_chain_next_page(&cursor))
		return cursor.status;
	stored = pool_at(pool, cursor.position, sizeof(Basis));
	if (stored == NULL)
		return pool_failure(pool);
	view = (BasisView){page,         stored->dimensions, stored->components, stored->space,
					   stored->gain, stored->leftover,   stored->matrix};
	if (!is_possible(&view) || cursor.end - cursor.position !=
								   sizeof(Basis) + matrix_size(view.dimensions, view.components))
		return pool_fail(pool, POOL_DAMAGED, "the basis has an impossible size");
	*basis = view;
	return POOL_OK;
}

PoolStatus
ss_basis_write(Pool *pool, BasisView *basis)
{
	size_t size = matrix_size(basis->dimensions, basis->components);
	ChainWriter writer = {0};
	PoolOffset offset;
	Basis *stored;

	POOL_TRY(ss_chain_append(pool, &writer, sizeof(Basis) + size, &offset));
	stored = (Basis *) (pool->base + offset);
	*stored = (Basis){.dimensions = basis->dimensions,
					  .components = basis->components,
					  .space = basis->space,
					  .gain = basis->gain,
					  .leftover = basis->leftover};
	basis->matrix = memcpy(stored->matrix, basis->matrix, size);
	basis->page = writer.first;
	return ss_chain_flush(pool, writer.first);
}

/* Sets the sums of some projections. */
static void
multiply(const BasisView *basis, const int16_t *vectors, uint32_t count, Projection *projections)
{
	int32_t sums[MULTIPLIED_TOGETHER][COMPONENT_BLOCK];

	for (uint32_t first = 0; first < basis->components; first += COMPONENT_BLOCK)
	{
		ss_kernels->multiply(basis->matrix + matrix_slot(basis->dimensions, first, 0), vectors,
							 wide_length(basis->dimensions), count, sums[0]);
		for (uint32_t i = 0; i < count; i++)
			memcpy(projections[i].sums + first, sums[i], sizeof(sums[i]));
	}
}

/* The length is a wide_length(), which lets the compiler use vector instructions. */
static uint64_t
integer_square(const int16_t *vector, size_t length)
{
	uint64_t square = 0;

	for (size_t i = 0; i < length; i += CENTRE_LANES)
		for (size_t j = 0; j < CENTRE_LANES; j++)
			square += (uint32_t) (vector[i + j] * vector[i + j]);
	return square;
}

/* By Gershgorin's theorem, no eigenvalue of the rows' products exceeds their greatest row sum. */
uint64_t
ss_basis_gain(const PoolHost *host, const BasisView *basis)
{
	size_t length = wide_length(basis->dimensions);
	int16_t *row = host->allocate(length * sizeof(int16_t));
	Projection products;
	uint64_t gain = 1;

	for (uint32_t component = 0; component < basis->components && gain < GAIN_LIMIT; component++)
	{
		uint64_t sum;

		host->check_interrupts();
		for (uint32_t i = 0; i < length; i++)
			row[i] = basis->matrix[matrix_slot(basis->dimensions, component, i)];
		multiply(basis, row, 1, &products);

		/* The other products cannot have wrapped unless one of these is over the limit. */
		sum = integer_square(row, length);
		for (uint32_t other = 0; other < basis->components; other++)
			sum += other != component ? (uint64_t) llabs(products.sums[other]) : 0;
		gain = sum > gain ? sum : gain;
	}
	host->release(row);
	return gain < GAIN_LIMIT ? gain : 0;
}

void
ss_project(const BasisView *basis, const void *const *vectors, uint32_t count, double *wide,
		   int16_t *rounded, Projection *projections)
{
	uint32_t dimensions = basis->dimensions;

	wide_end_clear(wide, dimensions);
	for (uint32_t i = 0; i < count; i++)
	{
		Projection *projection = &projections[i];
		int16_t *integers = rounded + i * wide_length(dimensions);

		ss_kernels->widen(vectors[i], dimensions, wide);
		projection->length = float_length(vectors[i], dimensions);
		projection->unit = round_direction(wide, dimensions, projection->length, integers) /
						   sqrt((double) basis->gain);
		projection->square = basis->gain * integer_square(integers, wide_length(dimensions));
		memset(projection->sums + basis->components, 0, DETAIL_COMPONENTS * sizeof(int32_t));
	}
	multiply(basis, rounded, count, projections);
}

double
ss_take_components(ComponentCursor *cursor, uint32_t count, double *components)
{
	const int32_t *sums = cursor->projection->sums + cursor->next;
	double unit = cursor->projection->unit;
	uint64_t square = cursor->square;

	for (uint32_t i = 0; i < count; i++)
	{
		components[i] = sums[i] * unit;
		square -= (uint64_t) ((int64_t) sums[i] * sums[i]);
	}
	cursor->next += count;
	cursor->square = square;
	return sqrt((double) square) * unit;
}

static void
take_detail(ComponentCursor *cursor, Detail *detail)
{
	const int32_t *sums = cursor->projection->sums + cursor->next;
	double components[DETAIL_COMPONENTS];
	int16_t codes[DETAIL_COMPONENTS];
	int64_t largest = 0;

	for (int i = 0; i < DETAIL_COMPONENTS; i++)
		largest = llabs(sums[i]) > largest ? llabs(sums[i]) : largest;
	detail->rest =
		(float) (ss_take_components(cursor, DETAIL_COMPONENTS, components) * (1 + FLOAT_MARGIN));
	detail->step =
		(float) greater((double) largest * cursor->projection->unit / CODE_LIMIT, LEAST_STEP);
	ss_kernels->narrow(components, 1.0 / detail->step, DETAIL_COMPONENTS, codes);
	for (int i = 0; i < DETAIL_COMPONENTS; i++)
		detail->codes[i] = (int8_t) codes[i];
}

void
ss_sketch(const Projection *projection, Space space, float *point, Detail *details)
{
	ComponentCursor cursor = component_cursor(projection);
	double components[MAX_COMPONENTS];

	point[space.width - 1] = (float) ss_take_components(&cursor, space.width - 1, components);
	for (uint32_t i = 0; i + 1 < space.width; i++)
		point[i] = (float) components[i];
	for (uint32_t stage = 0; stage < space.stages; stage++)
		take_detail(&cursor, &details[stage]);
}

static void
take_stage(ComponentCursor *cursor, double inverse_length, QueryStage *stage)
{
	double components[DETAIL_COMPONENTS];
	double magnitudes = 0;
	double square = 0;

	*stage = (QueryStage){.rest = ss_take_components(cursor, DETAIL_COMPONENTS, components)};
	for (int i = 0; i < DETAIL_COMPONENTS; i++)
	{
		magnitudes += fabs(components[i]);
		square += components[i] * components[i];
	}
	stage->unit = round_direction(components, DETAIL_COMPONENTS, sqrt(square), stage->codes);
	stage->allowance = HALF_STEP * (magnitudes + CODE_LIMIT * DETAIL_COMPONENTS * stage->unit);
	stage->unit *= inverse_length;
	stage->allowance *= inverse_length;
	stage->rest *= inverse_length;
}

void
ss_sketch_query(const Projection *projection, Space space, double *point, QueryStage *stages)
{
	ComponentCursor cursor = component_cursor(projection);

	wide_end_clear(point, space.width);
	point[space.width - 1] = ss_take_components(&cursor, space.width - 1, point);
	for (uint32_t stage = 0; stage < space.stages; stage++)
		take_stage(&cursor, projection->length > 0 ? 1 / projection->length : 0, &stages[stage]);
}
