/*
 * The loops that are written once, on the compiler's generic vectors.  The file that includes this
 * template defines KERNEL, the attributes of a function; WIDTH, the doubles in a register; and
 * KERNEL_TABLE.  It then defines the functions declared here.
 *
 * A sum is taken in a fixed number of lanes, whatever the width, so its bits are the same.
 */
#include "index/sstree/kernels.h"

#define SUM_LANES 16
#define SUM_VECTORS (SUM_LANES / WIDTH)
#define WIDE_VECTORS (CENTRE_LANES / WIDTH)

#define UNROLLED _Pragma("GCC unroll 16")

/* The hardware's prefetcher stops at the end of each memory page. */
#define PREFETCH_DISTANCE 2048

typedef double Doubles __attribute__((vector_size(WIDTH * sizeof(double)), aligned(8), may_alias));
typedef float Floats __attribute__((vector_size(WIDTH * sizeof(double)), aligned(4), may_alias));

KERNEL static ALWAYS_INLINE Doubles load_floats(const float *floats);
KERNEL static ALWAYS_INLINE void store_rounded(Doubles values, int16_t *rounded);
KERNEL static ALWAYS_INLINE int32_t detail_product(const Detail *detail, const int16_t *query);

/* Scores a group, from the sum that its biased codes start with.  Returns a bit for each pass. */
KERNEL static ALWAYS_INLINE uint32_t score_group(const CodeGroup *group, size_t width,
												 uint32_t bits, int32_t start, const Sieve *sieve,
												 const float *lengths, float *scores);

/* The count is a constant: 1 or MULTIPLIED_TOGETHER. */
KERNEL static ALWAYS_INLINE void multiply_some(const int16_t *block, const int16_t *vectors,
											   size_t length, size_t count, int32_t *sums);

static inline int32_t
pair_at(const int16_t *words)
{
	int32_t pair;

	memcpy(&pair, words, sizeof(pair));
	return pair;
}

/* Adds the upper half of the lanes to the lower, again and again. */
KERNEL static ALWAYS_INLINE double
fold(Doubles *sums, int count)
{
	double lanes[WIDTH];

	UNROLLED
	for (int i = count - 1; i > 0; i--)
		sums[i - (1 << (31 - __builtin_clz(i)))] += sums[i];
	memcpy(lanes, sums, sizeof(lanes));
	UNROLLED
	for (int i = WIDTH - 1; i > 0; i--)
		lanes[i - (1 << (31 - __builtin_clz(i)))] += lanes[i];
	return lanes[0];
}

#define TERM(of_differences, a, b) ((of_differences) ? ((a) - (b)) * ((a) - (b)) : (a) * (b))

/* No product of floats, or of their differences, overflows or underflows a double. */
KERNEL static ALWAYS_INLINE double
sum_floats(const float *a, const float *b, size_t dimensions, bool of_differences)
{
	Doubles sums[SUM_VECTORS] = {0};
	size_t i = 0;
	double sum;

	for (; i + SUM_LANES <= dimensions; i += SUM_LANES)
	{
		UNROLLED
		for (size_t j = 0; j < SUM_VECTORS; j++)
			sums[j] += TERM(of_differences, load_floats(a + i + j * WIDTH),
							load_floats(b + i + j * WIDTH));
	}
	sum = i > 0 ? fold(sums, SUM_VECTORS) : 0;
	for (; i < dimensions; i++)
		sum += TERM(of_differences, (double) a[i], (double) b[i]);
	return sum;
}

KERNEL static double
square_distance(const float *a, const float *b, uint32_t dimensions)
{
	return sum_floats(a, b, dimensions, true);
}

KERNEL static double
product(const float *a, const float *b, uint32_t dimensions)
{
	return sum_floats(a, b, dimensions, false);
}

KERNEL static void
widen(const float *vector, uint32_t dimensions, double *wide)
{
	size_t i = 0;

	for (; i + WIDTH <= dimensions; i += WIDTH)
		*(Doubles *) (wide + i) = load_floats(vector + i);
	for (; i < dimensions; i++)
		wide[i] = vector[i];
}

KERNEL static double
shift(const double *point, double factor, const double *origin, double scale, size_t length,
	  double *shifted)
{
	Doubles sums[WIDE_VECTORS] = {0};

	for (size_t i = 0; i < length; i += CENTRE_LANES)
	{
		UNROLLED
		for (size_t j = 0; j < WIDE_VECTORS; j++)
		{
			Doubles moved =
				((const Doubles *) (point + i))[j] * factor - ((const Doubles *) (origin + i))[j];

			moved *= scale;
			((Doubles *) (shifted + i))[j] = moved;
			sums[j] += moved * moved;
		}
	}
	return fold(sums, WIDE_VECTORS);
}

KERNEL static void
narrow(const double *wide, double factor, size_t length, int16_t *rounded)
{
	for (size_t i = 0; i < length; i += WIDTH)
		store_rounded(*(const Doubles *) (wide + i) * factor, rounded + i);
}

KERNEL static ALWAYS_INLINE void
sum_centres(const double *centres, size_t groups, const double *point, size_t width,
			double *results, bool of_differences)
{
	for (size_t part = 0; part < groups * WIDE_VECTORS; part++)
	{
		const Doubles *next = (const Doubles *) centres +
							  part / WIDE_VECTORS * width * WIDE_VECTORS + part % WIDE_VECTORS;
		Doubles sums[COORDINATE_STEP] = {0};

		for (size_t i = 0; i < width; i += COORDINATE_STEP)
		{
			UNROLLED
			for (size_t j = 0; j < COORDINATE_STEP; j++)
				sums[j] += TERM(of_differences, next[(i + j) * WIDE_VECTORS], point[i + j]);
		}
		((Doubles *) results)[part] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
	}
}

KERNEL static void
centre_squares(const double *centres, uint32_t groups, const double *point, uint32_t width,
			   double *results)
{
	sum_centres(centres, groups, point, padded_width(width), results, true);
}

KERNEL static void
centre_products(const double *centres, uint32_t groups, const double *point, uint32_t width,
				double *results)
{
	sum_centres(centres, groups, point, padded_width(width), results, false);
}

KERNEL static ALWAYS_INLINE uint32_t
scan_groups(LeafArrays leaf, uint32_t bits, uint32_t from, uint32_t to, Sieve sieve, Hits *hits)
{
	uint32_t count = 0;
	int32_t sum = 0;

	for (size_t i = 0; i < wide_length(leaf.width); i++)
		sum += sieve.query[i];
	for (uint32_t base = from * CODE_LANES; base < to * CODE_LANES; base += CODE_LANES)
	{
		float scores[CODE_LANES];
		uint32_t passed = score_group(group_at(&leaf, base), leaf.width, bits,
									  (int32_t) ((uint32_t) -sum * code_bias(bits)), &sieve,
									  sieve.lengths != NULL ? sieve.lengths + base : NULL, scores);

		for (; passed != 0; passed &= passed - 1)
		{
			uint32_t lane = (uint32_t) __builtin_ctz(passed);

			hits->positions[count] = base + lane;
			hits->scores[count++] = scores[lane];
		}
	}
	return count;
}

KERNEL static uint32_t
scan_codes(const LeafArrays *leaf, uint32_t from, uint32_t to, const Sieve *sieve, Hits *hits)
{
	if (leaf->bits == COARSE_BITS)
		return scan_groups(*leaf, COARSE_BITS, from, to, *sieve, hits);
	return scan_groups(*leaf, FINE_BITS, from, to, *sieve, hits);
}

/* Who is kept is hard to predict, so nothing branches on it. */
KERNEL static uint32_t
refine(Suspect *suspects, uint32_t count, const QueryStage *given, bool is_last)
{
	const QueryStage stage = *given;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		Suspect suspect = suspects[i];
		const Detail *detail = suspect.detail;
		size_t stays;

		suspect.need -=
			detail->step * (stage.unit * detail_product(detail, stage.codes) + stage.allowance);
		stays = !(suspect.need > detail->rest * stage.rest);
		suspect.detail += (stays & !is_last) * suspect.stride;
		__builtin_prefetch(suspect.detail);
		suspects[kept] = suspect;
		kept += stays;
	}
	return kept;
}

KERNEL static void
multiply(const int16_t *block, const int16_t *vectors, size_t length, size_t count, int32_t *sums)
{
	size_t i = 0;

	for (; i + MULTIPLIED_TOGETHER <= count; i += MULTIPLIED_TOGETHER)
		multiply_some(block, vectors + i * length, length, MULTIPLIED_TOGETHER,
					  sums + i * COMPONENT_BLOCK);
	for (; i < count; i++)
		multiply_some(block, vectors + i * length, length, 1, sums + i * COMPONENT_BLOCK);
}

KERNEL static void
deflate(float *row, const float *other, size_t length)
{
	float shared = (float) product(row, other, length);

	for (size_t i = 0; i < length; i += sizeof(Floats) / sizeof(float))
		*(Floats *) (row + i) -= *(const Floats *) (other + i) * shared;
}

typedef uint32_t Words __attribute__((vector_size(sizeof(Floats)), aligned(4), may_alias));
typedef int16_t Shorts __attribute__((vector_size(sizeof(Floats))));

#define WORD_LANES (sizeof(Words) / sizeof(uint32_t))

/* Sums some lanes of a group.  Each word of codes holds pairs of coordinates, as the query does. */
KERNEL static ALWAYS_INLINE Words
sum_gaps(const uint32_t *line, size_t width, uint32_t bits, const int16_t *query)
{
	uint32_t mask = ((1U << bits) - 1) * 0x10001;
	Words sums = {0};

	for (size_t i = 0; i < width; i += coordinates_per_word(bits), line += CODE_LANES)
	{
		__builtin_prefetch((const char *) line + PREFETCH_DISTANCE);
		UNROLLED
		for (uint32_t j = 0; j < coordinates_per_word(bits); j += 2)
		{
			Words codes = (*(const Words *) line >> code_shift(bits, j) & mask)
						  << GAP_FRACTION_BITS;
			Shorts gaps =
				(Shorts) codes - (Shorts) ((Words){0} + (uint32_t) pair_at(query + i + j));
			Shorts signs = gaps >> 15;
			Words pairs = (Words) ((gaps ^ signs) - signs);

			sums += (pairs & UINT16_MAX) + (pairs >> 16);
		}
	}
	return sums;
}

KERNEL static uint32_t
scan_gaps(const LeafArrays *leaf, uint32_t from, uint32_t to, const int16_t *query, int32_t limit,
		  GapHits *hits)
{
	uint32_t count = 0;

	for (uint32_t base = from * CODE_LANES; base < to * CODE_LANES; base += WORD_LANES)
	{
		const uint32_t *line = group_at(leaf, base)->codes + base % CODE_LANES;
		Words sums = leaf->bits == COARSE_BITS ? sum_gaps(line, leaf->width, COARSE_BITS, query)
											   : sum_gaps(line, leaf->width, FINE_BITS, query);

		for (uint32_t lane = 0; lane < WORD_LANES; lane++)
		{
			hits->positions[count] = base + lane;
			hits->sums[count] = (int32_t) sums[lane];
			count += (int32_t) sums[lane] <= limit;
		}
	}
	return count;
}

KERNEL static BitCounts
count_bits(const uint8_t *a, const uint8_t *b, size_t bytes)
{
	BitCounts counts = {0};
	size_t i = 0;

	for (; i + sizeof(uint64_t) <= bytes; i += sizeof(uint64_t))
	{
		uint64_t left;
		uint64_t right;

		memcpy(&left, a + i, sizeof(left));
		memcpy(&right, b + i, sizeof(right));
		counts.both += __builtin_popcountll(left & right);
		counts.either += __builtin_popcountll(left | right);
	}
	for (; i < bytes; i++)
	{
		counts.both += __builtin_popcount(a[i] & b[i]);
		counts.either += __builtin_popcount(a[i] | b[i]);
	}
	return counts;
}

const Kernels KERNEL_TABLE = {square_distance, product,         widen,      shift,  narrow,
							  centre_squares,  centre_products, scan_codes, refine, multiply,
							  deflate,         scan_gaps,       count_bits};
