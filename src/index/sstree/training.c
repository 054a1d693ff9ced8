/*
 * Principal directions by orthogonal iteration on a sample.  The vectors are not centred: that
 * costs one direction, and lets a search scale its query freely.
 */
#include "index/sstree/training.h"

#include "index/sstree/leaf_fill.h"

/* Shorter vectors are cheap to scan in full, and fewer would not repay a query's projection. */
#define LEAST_DIMENSIONS 96
#define LEAST_POPULATION 1024

/* Vectors get one component for this many dimensions, but at least the usual number. */
#define DIMENSIONS_PER_COMPONENT 4
#define USUAL_COMPONENTS 256

/* Up to so many dimensions, one more block leaves so little out that few whole vectors are read. */
#define NEARLY_COVERED_DIMENSIONS 448

/* With fewer, the later directions fit the sample and nothing else. */
#define LEAST_SAMPLES_PER_COMPONENT 4
#define MOST_SAMPLES 4096

#define ITERATIONS 3

/* A row that deflation shrinks to this share is noise, and needs deflating again. */
#define NOISE_SHARE 0x1p-6
#define MOST_DEFLATIONS 3

typedef struct Trainer
{
	const Population *population;
	uint32_t dimensions;
	uint32_t components;
	uint32_t samples;
	size_t row_length;

	float *rows;      /* the directions so far */
	int16_t *matrix;  /* the same, rounded */
	int16_t *vectors; /* the sample's directions */
	int16_t *columns; /* the same, transposed and rounded anew */
	double *column_units;
	int32_t *sums;    /* one block of components of each sample, or of each column */
	int16_t *weights; /* the same as a matrix, rounded */
	double *wide;     /* scratch for a vector or a column */
	int16_t *rounded;
} Trainer;

/* Without memory, this only counts. */
static void *
carve(char *memory, size_t *used, size_t size)
{
	static char nowhere;

	*used += size;
	return memory != NULL ? memory + *used - size : &nowhere;
}

/* Gives the size of all arrays, and points them into the memory. */
static size_t
lay_out(Trainer *trainer, char *memory)
{
	size_t length = wide_length(trainer->dimensions);
	size_t samples = trainer->samples;
	size_t scratch = length > samples ? length : samples;
	size_t used = 0;

	trainer->row_length = (size_t) groups_of(trainer->dimensions, ROW_STEP) * ROW_STEP;
	trainer->rows = carve(memory, &used, trainer->components * trainer->row_length * sizeof(float));
	trainer->matrix = carve(memory, &used, matrix_size(trainer->dimensions, trainer->components));
	trainer->vectors = carve(memory, &used, samples * length * sizeof(int16_t));
	trainer->columns = carve(memory, &used, samples * length * sizeof(int16_t));
	trainer->column_units = carve(memory, &used, length * sizeof(double));
	trainer->sums = carve(memory, &used, scratch * COMPONENT_BLOCK * sizeof(int32_t));
	trainer->weights = carve(memory, &used, matrix_size(trainer->samples, COMPONENT_BLOCK));
	trainer->wide = carve(memory, &used, scratch * sizeof(double));
	trainer->rounded = carve(memory, &used, scratch * sizeof(int16_t));
	return used;
}

static uint32_t
most_blocks(uint32_t dimensions)
{
	uint32_t wanted = dimensions / DIMENSIONS_PER_COMPONENT;

	wanted = wanted < USUAL_COMPONENTS ? USUAL_COMPONENTS : wanted;
	wanted += dimensions <= NEARLY_COVERED_DIMENSIONS ? COMPONENT_BLOCK : 0;
	wanted = wanted < dimensions ? wanted : dimensions;
	return groups_of(wanted < MAX_COMPONENTS ? wanted : MAX_COMPONENTS, COMPONENT_BLOCK);
}

/* A point's coordinate takes more than a detail's, so the widest point takes the most. */
size_t
ss_most_sketch_bytes(uint32_t dimensions)
{
	BasisView basis = {.dimensions = dimensions,
					   .components = most_blocks(dimensions) * COMPONENT_BLOCK};
	uint32_t width = dimensions < MOST_POINT_WIDTH ? dimensions : MOST_POINT_WIDTH;

	return sketched_member_size(ss_basis_space(&basis, width));
}

/* The most components, and then the most samples, that fit.  Returns their size, or zero. */
static size_t
plan(Trainer *trainer, uint32_t population, size_t allowed)
{
	if (trainer->dimensions < LEAST_DIMENSIONS || population < LEAST_POPULATION)
		return 0;
	for (uint32_t blocks = most_blocks(trainer->dimensions); blocks > 0; blocks--)
	{
		trainer->components = blocks * COMPONENT_BLOCK;
		for (trainer->samples = MOST_SAMPLES;
			 trainer->samples >= trainer->components * LEAST_SAMPLES_PER_COMPONENT;
			 trainer->samples -= COMPONENT_BLOCK)
			if (trainer->samples <= population && lay_out(trainer, NULL) <= allowed)
				return lay_out(trainer, NULL);
	}
	return 0;
}

size_t
ss_training_bytes(uint32_t dimensions, size_t allowed)
{
	return plan(&(Trainer){.dimensions = dimensions}, UINT32_MAX, allowed);
}

static void
round_floats(const Trainer *trainer, const float *vector, int16_t *rounded)
{
	wide_end_clear(trainer->wide, trainer->dimensions);
	ss_kernels->widen(vector, trainer->dimensions, trainer->wide);
	round_direction(trainer->wide, trainer->dimensions, float_length(vector, trainer->dimensions),
					rounded);
}

/* Rounds the scratch, which holds one number for each sample. */
static double
round_column(const Trainer *trainer, int16_t *rounded)
{
	double square = 0;

	for (size_t i = 0; i < trainer->samples; i++)
		square += trainer->wide[i] * trainer->wide[i];
	return round_direction(trainer->wide, trainer->samples, sqrt(square), rounded);
}

/* The first directions are some of the sample's own. */
static void
draw_sample(Trainer *trainer)
{
	size_t length = wide_length(trainer->dimensions);

	for (uint32_t i = 0; i < trainer->samples; i++)
		round_floats(trainer, sample_vector(trainer->population, i, trainer->samples, 0),
					 trainer->vectors + i * length);
	for (size_t coordinate = 0; coordinate < trainer->dimensions; coordinate++)
	{
		trainer->population->host->check_interrupts();
		for (size_t i = 0; i < trainer->samples; i++)
			trainer->wide[i] = trainer->vectors[i * length + coordinate];
		trainer->column_units[coordinate] =
			round_column(trainer, trainer->columns + coordinate * trainer->samples);
	}
	memset(trainer->rows, 0, trainer->components * trainer->row_length * sizeof(float));
	for (uint32_t i = 0; i < trainer->components; i++)
		memcpy(trainer->rows + i * trainer->row_length,
			   sample_vector(trainer->population, i, trainer->components, 0),
			   trainer->dimensions * sizeof(float));
}

/* Returns the length that it had. */
static double
normalize(float *row, size_t length)
{
	double old = float_length(row, length);
	double factor = old > 0 ? 1 / old : 0;

	for (size_t i = 0; i < length; i++)
		row[i] = (float) (row[i] * factor);
	return old;
}

/* Modified Gram-Schmidt.  A row that the others span becomes zero. */
static void
orthonormalize(const Trainer *trainer, uint32_t component)
{
	size_t length = trainer->row_length;
	float *row = trainer->rows + component * length;

	normalize(row, length);
	for (int pass = 0; pass < MOST_DEFLATIONS && component < trainer->dimensions; pass++)
	{
		for (uint32_t other = 0; other < component; other++)
			ss_kernels->deflate(row, trainer->rows + other * length, length);
		if (normalize(row, length) > NOISE_SHARE)
			return;
	}
	memset(row, 0, length * sizeof(float));
}

static void
make_matrix(const Trainer *trainer)
{
	for (uint32_t component = 0; component < trainer->components; component++)
	{
		trainer->population->host->check_interrupts();
		orthonormalize(trainer, component);
		round_floats(trainer, trainer->rows + component * trainer->row_length, trainer->rounded);
		for (uint32_t i = 0; i < wide_length(trainer->dimensions); i++)
			trainer->matrix[matrix_slot(trainer->dimensions, component, i)] = trainer->rounded[i];
	}
}

/* Replaces each row of a block by the sum of the samples, weighted by their products with it. */
static void
iterate_block(const Trainer *trainer, uint32_t first)
{
	size_t length = wide_length(trainer->dimensions);

	trainer->population->host->check_interrupts();
	ss_kernels->multiply(trainer->matrix + matrix_slot(trainer->dimensions, first, 0),
						 trainer->vectors, length, trainer->samples, trainer->sums);
	for (uint32_t component = 0; component < COMPONENT_BLOCK; component++)
	{
		for (size_t i = 0; i < trainer->samples; i++)
			trainer->wide[i] = trainer->sums[i * COMPONENT_BLOCK + component];
		round_column(trainer, trainer->rounded);
		for (uint32_t i = 0; i < trainer->samples; i++)
			trainer->weights[matrix_slot(trainer->samples, component, i)] = trainer->rounded[i];
	}
	ss_kernels->multiply(trainer->weights, trainer->columns, trainer->samples, trainer->dimensions,
						 trainer->sums);
	for (size_t i = 0; i < COMPONENT_BLOCK; i++)
		for (size_t coordinate = 0; coordinate < trainer->dimensions; coordinate++)
			trainer->rows[(first + i) * trainer->row_length + coordinate] =
				(float) (trainer->sums[coordinate * COMPONENT_BLOCK + i] *
						 trainer->column_units[coordinate]);
}

static BasisView
find_directions(Trainer *trainer)
{
	BasisView basis = {.dimensions = trainer->dimensions,
					   .components = trainer->components,
					   .matrix = trainer->matrix};

	draw_sample(trainer);
	make_matrix(trainer);
	for (int i = 0; i < ITERATIONS; i++)
	{
		for (uint32_t first = 0; first < trainer->components; first += COMPONENT_BLOCK)
			iterate_block(trainer, first);
		make_matrix(trainer);
	}
	basis.gain = ss_basis_gain(trainer->population->host, &basis);
	return basis;
}

static size_t
plan_forced(Trainer *trainer)
{
	trainer->components = most_blocks(trainer->dimensions) * COMPONENT_BLOCK;
	trainer->samples = COMPONENT_BLOCK;
	return trainer->population->forced_width <= trainer->dimensions ? lay_out(trainer, NULL) : 0;
}

PoolStatus
ss_train(Pool *pool, const Population *population, size_t allowed, BasisView *basis)
{
	Trainer trainer = {.population = population, .dimensions = population->dimensions};
	size_t size = population->forced_width != 0 ? plan_forced(&trainer)
												: plan(&trainer, population->count, allowed);
	PoolStatus status = POOL_OK;
	char *memory;

	if (size == 0)
		return POOL_OK;
	memory = pool->host->allocate(size);
	lay_out(&trainer, memory);
	*basis = find_directions(&trainer);
	if (basis->gain != 0 && ss_choose_space(population, basis))
		status = ss_basis_write(pool, basis);
	if (basis->page == 0)
		*basis = (BasisView){0};
	pool->host->release(memory);
	return status;
}
