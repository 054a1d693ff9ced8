/*
 * Whether a basis pays, and how wide its points should be.  Some vectors play queries among some
 * others, and each choice is charged the bytes that it would read.  A wrong choice costs only time.
 */
#include "index/sstree/training.h"

#define PROBES 32
#define SAMPLES 1024

/* Neither sample is the one that the directions were fitted to, if there are vectors to spare. */
#define PROBE_PHASE 0.37
#define SAMPLE_PHASE 0.91

/* Spheres rule out the points beyond about this multiple of the squared reach. */
#define SPHERE_FACTOR 4

/* What a byte costs beside one of a stream: in a lone cache line, and in a whole vector. */
#define DETAIL_COST 3.0
#define RECORD_COST 1.5

/* What scoring a point costs beside its code, in bytes. */
#define POINT_OVERHEAD 8

/* A projected tree must promise this share of a plain one's cost, or less. */
#define WORTHWHILE_SHARE 0.8

/* Vectors are unlike the basis if their points miss this multiple of its leftover, and more. */
#define UNLIKE_FACTOR 1.5
#define UNLIKE_SHARE 0.01

static const uint32_t widths[] = {32, 48, 64, 96, 128, 160, MOST_POINT_WIDTH};

#define WIDTHS (sizeof(widths) / sizeof(widths[0]))

/* Bounds are measured after every so many components, which is near enough. */
#define MARK_STEP 16
#define MARKS (MAX_COMPONENTS / MARK_STEP)

typedef struct Specimen
{
	const float *vector;
	double length;
	float components[MAX_COMPONENTS];
	float rests[MARKS];
	double square_reach; /* of a probe: the distance of its nearest sample */
} Specimen;

typedef struct Appraisal
{
	const Population *population;
	const BasisView *basis;
	double plain_cost;
	double costs[WIDTHS];
	Specimen probes[PROBES];
	double wide[]; /* and then as many integers */
} Appraisal;

_Static_assert(sizeof(Appraisal) <= APPRAISAL_BYTES, "a build has budgeted for it");

static Appraisal *
begin(const Population *population, const BasisView *basis)
{
	size_t scratch = wide_length(basis->dimensions) * (sizeof(double) + sizeof(int16_t));
	Appraisal *appraisal =
		memset(population->host->allocate(sizeof(Appraisal) + scratch), 0, sizeof(Appraisal));

	appraisal->population = population;
	appraisal->basis = basis;
	return appraisal;
}

static void
project(Appraisal *appraisal, const void *vector, Projection *projection)
{
	ss_project(appraisal->basis, &vector, 1, appraisal->wide,
			   (int16_t *) (appraisal->wide + wide_length(appraisal->basis->dimensions)),
			   projection);
}

static void
examine(Appraisal *appraisal, const float *vector, Specimen *specimen)
{
	double components[MARK_STEP];
	ComponentCursor cursor;
	Projection projection;

	project(appraisal, vector, &projection);
	cursor = component_cursor(&projection);
	specimen->vector = vector;
	specimen->length = projection.length;
	for (uint32_t mark = 0; mark < appraisal->basis->components / MARK_STEP; mark++)
	{
		specimen->rests[mark] = (float) ss_take_components(&cursor, MARK_STEP, components);
		for (uint32_t i = 0; i < MARK_STEP; i++)
			specimen->components[mark * MARK_STEP + i] = (float) components[i];
	}
}

static double
square_distance(const Appraisal *appraisal, const float *a, const float *b)
{
	return ss_kernels->square_distance(a, b, appraisal->basis->dimensions);
}

static void
choose_probes(Appraisal *appraisal)
{
	for (uint32_t i = 0; i < PROBES; i++)
	{
		Specimen *probe = &appraisal->probes[i];

		examine(appraisal, sample_vector(appraisal->population, i, PROBES, PROBE_PHASE), probe);
		probe->square_reach = INFINITY;
	}
	for (uint32_t j = 0; j < SAMPLES; j++)
	{
		const float *vector = sample_vector(appraisal->population, j, SAMPLES, SAMPLE_PHASE);

		for (Specimen *probe = appraisal->probes; probe < appraisal->probes + PROBES; probe++)
		{
			double square = square_distance(appraisal, probe->vector, vector);

			if (square > 0 && square < probe->square_reach)
				probe->square_reach = square;
		}
	}
}

static double
cost_of(const BasisView *basis, Space space, const double *bounds, double square_reach)
{
	uint32_t components = space.width;
	double cost = space.width + POINT_OVERHEAD;

	if (bounds[components / MARK_STEP - 1] > SPHERE_FACTOR * square_reach)
		return 0;
	for (uint32_t stage = 0; bounds[components / MARK_STEP - 1] <= square_reach; stage++)
	{
		if (stage == space.stages)
			return cost + RECORD_COST * sizeof(float) * basis->dimensions;
		cost += DETAIL_COST * sizeof(Detail);
		components += DETAIL_COMPONENTS;
		components = components < basis->components ? components : basis->components;
	}
	return cost;
}

static bool
is_narrow_enough(const BasisView *basis, uint32_t width)
{
	return width < basis->components && width < basis->dimensions;
}

/* A vector that is in the answer is read either way, so it is not charged. */
static void
charge_pair(Appraisal *appraisal, const Specimen *probe, const Specimen *sample)
{
	const BasisView *basis = appraisal->basis;
	double square = square_distance(appraisal, probe->vector, sample->vector);
	double blur = 2 * direction_blur(basis->dimensions) * probe->length;
	double reach = sqrt(probe->square_reach) + blur;
	double bounds[MARKS] = {0};
	double sum = 0;

	if (square <= probe->square_reach)
		return;
	if (square <= SPHERE_FACTOR * probe->square_reach)
		appraisal->plain_cost += basis->dimensions + POINT_OVERHEAD;
	for (size_t mark = 0; mark < basis->components / MARK_STEP; mark++)
	{
		double gap = (double) probe->rests[mark] - sample->rests[mark];

		sum += ss_kernels->square_distance(probe->components + mark * MARK_STEP,
										   sample->components + mark * MARK_STEP, MARK_STEP);
		bounds[mark] = sum + gap * gap;
	}
	for (size_t i = 0; i < WIDTHS && is_narrow_enough(basis, widths[i]); i++)
		appraisal->costs[i] +=
			cost_of(basis, ss_basis_space(basis, widths[i]), bounds, reach * reach);
}

static double
measure_leftover(Appraisal *appraisal)
{
	double components[MAX_COMPONENTS];
	double sum = 0;

	for (uint32_t i = 0; i < PROBES; i++)
	{
		ComponentCursor cursor;
		Projection projection;
		double rest;

		project(appraisal, sample_vector(appraisal->population, i, PROBES, PROBE_PHASE),
				&projection);
		cursor = component_cursor(&projection);
		rest = ss_take_components(&cursor, appraisal->basis->space.width - 1, components);
		sum += rest * rest / (projection.length * projection.length);
	}
	return sum / PROBES;
}

/* Zero if a plain tree is best. */
static uint32_t
best_width(Appraisal *appraisal)
{
	const Population *population = appraisal->population;
	size_t best = 0;

	choose_probes(appraisal);
	for (uint32_t j = 0; j < SAMPLES; j++)
	{
		Specimen sample;

		population->host->check_interrupts();
		examine(appraisal, sample_vector(population, j, SAMPLES, SAMPLE_PHASE), &sample);
		for (uint32_t i = 0; i < PROBES; i++)
			charge_pair(appraisal, &appraisal->probes[i], &sample);
	}
	for (size_t i = 1; i < WIDTHS && is_narrow_enough(appraisal->basis, widths[i]); i++)
		best = appraisal->costs[i] < appraisal->costs[best] ? i : best;
	return appraisal->costs[best] < WORTHWHILE_SHARE * appraisal->plain_cost ? widths[best] : 0;
}

bool
ss_choose_space(const Population *population, BasisView *basis)
{
	Appraisal *appraisal = begin(population, basis);
	uint32_t width =
		population->forced_width != 0 ? population->forced_width : best_width(appraisal);

	if (width != 0)
	{
		basis->space = ss_basis_space(basis, width);
		basis->leftover = measure_leftover(appraisal);
	}
	population->host->release(appraisal);
	return width != 0;
}

bool
ss_basis_suits(const Population *population, const BasisView *basis)
{
	Appraisal *appraisal = begin(population, basis);
	double leftover = measure_leftover(appraisal);

	population->host->release(appraisal);
	return leftover <= UNLIKE_FACTOR * basis->leftover + UNLIKE_SHARE;
}
