/*
 * k-means (Lloyd, 1982), seeded as by Arthur and Vassilvitskii (2007).  Any division is correct,
 * since radii are measured afterwards; a good one only makes searches faster.
 */
#include "index/sstree/kmeans.h"

#include <math.h>

#include "index/sstree/chain.h"

/* Centres are learned from one member in this many, within limits for each part. */
#define SAMPLE_RATIO 8
#define LEAST_SAMPLES_PER_PART 8
#define MOST_SAMPLES_PER_PART 64
#define LLOYD_ITERATIONS 3

typedef struct Sample
{
	uint32_t count;
	Member members[FANOUT * MOST_SAMPLES_PER_PART];
} Sample;

void
ss_clusterer_begin(Clusterer *clusterer, const PoolHost *host, const SstreeShape *shape,
				   uint32_t dimensions, uint32_t most_members)
{
	size_t vector_size = wide_length(dimensions) * sizeof(double);

	*clusterer = (Clusterer){.host = host, .shape = shape, .dimensions = dimensions};
	clusterer->wide = host->allocate(vector_size);
	clusterer->sums = host->allocate(FANOUT * vector_size);
	clusterer->centres = host->allocate(centres_size(dimensions, FANOUT));
	clusterer->labels = host->allocate(most_members);
	clusterer->spare = host->allocate(most_members * sizeof(Member));
}

void
ss_clusterer_end(Clusterer *clusterer)
{
	clusterer->host->release(clusterer->wide);
	clusterer->host->release(clusterer->sums);
	clusterer->host->release(clusterer->centres);
	clusterer->host->release(clusterer->labels);
	clusterer->host->release(clusterer->spare);
}

static double
random_fraction(Clusterer *clusterer)
{
	return (double) (mix_word(++clusterer->random) >> 11) * 0x1p-53;
}

/* One member from each of equal stretches, so none twice. */
static void
draw_sample(Clusterer *clusterer, const Member *members, uint32_t count, uint32_t parts,
			Sample *sample)
{
	uint32_t size = count / SAMPLE_RATIO;

	if (size < parts * LEAST_SAMPLES_PER_PART)
		size = parts * LEAST_SAMPLES_PER_PART;
	if (size > parts * MOST_SAMPLES_PER_PART)
		size = parts * MOST_SAMPLES_PER_PART;
	sample->count = size < count ? size : count;
	for (uint64_t i = 0; i < sample->count; i++)
	{
		uint64_t jitter = mix_word(++clusterer->random) % (count / sample->count);

		sample->members[i] = members[i * count / sample->count + jitter];
	}
}

static void
set_centre(Clusterer *clusterer, uint32_t part, const double *sum, double weight)
{
	for (uint32_t i = 0; i < padded_width(clusterer->dimensions); i++)
		clusterer->centres[centre_slot(clusterer->dimensions, part, i)] = sum[i] * weight;
}

static void
centre_on_member(Clusterer *clusterer, uint32_t part, Member member)
{
	ss_vector_widen(clusterer->shape, member->body, clusterer->dimensions, clusterer->wide);
	set_centre(clusterer, part, clusterer->wide, 1);
}

/* Returns how many centres it placed: fewer than asked if the sample has too few values. */
static uint32_t
seed_centres(Clusterer *clusterer, const Sample *sample, uint32_t parts)
{
	double squares[FANOUT * MOST_SAMPLES_PER_PART];
	uint32_t chosen = 0;

	for (uint32_t part = 0; part < parts && chosen < sample->count; part++)
	{
		Member seed = sample->members[chosen];
		double total = 0;

		centre_on_member(clusterer, part, seed);
		for (uint32_t i = 0; i < sample->count; i++)
		{
			double distance = clusterer->shape->distance(seed->body, sample->members[i]->body,
														 clusterer->dimensions);

			if (part == 0 || distance * distance < squares[i])
				squares[i] = distance * distance;
			total += squares[i];
		}
		if (!(total > 0))
			return part + 1;
		total *= random_fraction(clusterer);
		for (chosen = 0; chosen + 1 < sample->count && total >= squares[chosen]; chosen++)
			total -= squares[chosen];
	}
	return parts;
}

/* Also leaves the member in the clusterer's wide vector. */
static void
measure(Clusterer *clusterer, Member member, uint32_t parts, double *squares)
{
	ss_vector_widen(clusterer->shape, member->body, clusterer->dimensions, clusterer->wide);
	ss_kernels->centre_squares(clusterer->centres, groups_of(parts, CENTRE_LANES), clusterer->wide,
							   clusterer->dimensions, squares);
}

static uint32_t
least(const double *squares, uint32_t parts)
{
	double best_square = squares[0];
	uint32_t best = 0;

	for (uint32_t part = 1; part < parts; part++)
	{
		best = squares[part] < best_square ? part : best;
		best_square = squares[part] < best_square ? squares[part] : best_square;
	}
	return best;
}

static void
move_centres(Clusterer *clusterer, const Sample *sample, uint32_t parts)
{
	size_t length = padded_width(clusterer->dimensions);
	uint32_t counts[FANOUT] = {0};
	double squares[FANOUT];

	memset(clusterer->sums, 0, parts * length * sizeof(double));
	for (uint32_t i = 0; i < sample->count; i++)
	{
		uint32_t part;

		measure(clusterer, sample->members[i], parts, squares);
		part = least(squares, parts);
		counts[part]++;
		for (size_t j = 0; j < length; j++)
			clusterer->sums[part * length + j] += clusterer->wide[j];
	}
	for (uint32_t part = 0; part < parts; part++)
		if (counts[part] > 0)
			set_centre(clusterer, part, clusterer->sums + part * length, 1.0 / counts[part]);
}

static void
measure_centres(Clusterer *clusterer, Division *division)
{
	memset(clusterer->wide, 0, wide_length(clusterer->dimensions) * sizeof(double));
	ss_kernels->centre_squares(clusterer->centres, groups_of(division->parts, CENTRE_LANES),
							   clusterer->wide, clusterer->dimensions, division->centre_lengths);
	for (uint32_t part = 0; part < division->parts; part++)
		division->centre_lengths[part] = sqrt(division->centre_lengths[part]);
}

/* Until the end of the assignment, radii and spreads are squared. */
static void
enclose(const Clusterer *clusterer, Division *division, uint32_t part, Member member, double square)
{
	double length;

	division->counts[part]++;
	division->radii[part] = greater(square, division->radii[part]);
	if (!holds_floats(clusterer->shape))
		return;
	length = float_length(member->body, clusterer->dimensions);
	division->longest[part] = greater(length, division->longest[part]);
	division->spreads[part] = greater(square_spread(square, length, division->centre_lengths[part]),
									  division->spreads[part]);
}

/* Labels each member, by its nearest centre or else by its position, and measures the spheres. */
static Division
assign(Clusterer *clusterer, const Member *members, uint32_t count, uint32_t parts, bool by_centre)
{
	Division division = {.parts = parts};
	double squares[FANOUT];

	measure_centres(clusterer, &division);
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t part;

		if (i % RECORDS_BETWEEN_PAUSES == 0)
			clusterer->host->check_interrupts();
		if (i + PREFETCH_MEMBERS < count)
			prefetch_member(members[i + PREFETCH_MEMBERS]);
		measure(clusterer, members[i], parts, squares);
		part = by_centre ? least(squares, parts) : (uint32_t) ((uint64_t) i * parts / count);
		clusterer->labels[i] = (uint8_t) part;
		enclose(clusterer, &division, part, members[i], squares[part]);
	}
	for (uint32_t part = 0; part < parts; part++)
	{
		division.radii[part] = round_up(sqrt(division.radii[part]));
		division.spreads[part] = round_up(sqrt(division.spreads[part]));
	}
	return division;
}

Division
ss_divide_by_kmeans(Clusterer *clusterer, const Member *members, uint32_t count, uint32_t parts)
{
	Sample sample;

	memset(clusterer->centres, 0, centres_size(clusterer->dimensions, parts));
	draw_sample(clusterer, members, count, parts, &sample);
	parts = seed_centres(clusterer, &sample, parts);
	for (int i = 0; i < LLOYD_ITERATIONS; i++)
		move_centres(clusterer, &sample, parts);
	return assign(clusterer, members, count, parts, true);
}

Division
ss_divide_evenly(Clusterer *clusterer, const Member *members, uint32_t count, uint32_t parts)
{
	memset(clusterer->centres, 0, centres_size(clusterer->dimensions, parts));
	for (uint32_t part = 0; part < parts; part++)
		centre_on_member(clusterer, part, members[((uint64_t) part * count + parts - 1) / parts]);
	return assign(clusterer, members, count, parts, false);
}

void
ss_division_apply(Clusterer *clusterer, const Division *division, Member *members, uint32_t count)
{
	uint32_t next[FANOUT] = {0};

	for (uint32_t part = 1; part < division->parts; part++)
		next[part] = next[part - 1] + division->counts[part - 1];
	memcpy(clusterer->spare, members, count * sizeof(Member));
	for (uint32_t i = 0; i < count; i++)
		members[next[clusterer->labels[i]]++] = clusterer->spare[i];
}
