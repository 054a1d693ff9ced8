/*
 * From a leaf's vectors to its grid, its codes and its records.
 */
#include "index/sstree/leaf_fill.h"

/* Coarse codes save half a byte a coordinate.  Their false hits may cost half of that. */
#define WORTHWHILE_SAVING 0.25

/* What a false hit costs, in bytes of a stream of codes. */
#define FALSE_HIT_COST 2400
#define FALSE_HIT_COST_PER_COORDINATE 6

/* Fewer codes stay in the cache anyway. */
#define LEAST_COARSE_CROWD 8192

/* For the estimate: what a search asks for, and how the distances and the error are guessed. */
#define USUAL_NEIGHBORS 10
#define DEVIATION_SAMPLES 63
#define WORST_TO_MEAN_ERROR 1.15

static void
note_row_in_page(Pool *pool, PackWriter *writer, PoolOffset offset, RowId row)
{
	ChainPage *page = (ChainPage *) (pool->base + writer->records.last);
	RowId least = page->least_row & ~ROWS_UNSORTED;

	if (offset == writer->records.last + sizeof(ChainPage))
		page->least_row = row;
	else if (row < writer->last_row)
		page->least_row = (row < least ? row : least) + ROWS_UNSORTED;
	writer->last_row = row;
}

PoolStatus
ss_pack_append(Pool *pool, PackWriter *writer, const IndexEntry *entry, PoolOffset *offset)
{
	Pack *pack = &writer->pack;

	POOL_TRY(ss_chain_append(pool, &writer->records, record_size(entry->size), offset));
	record_write((StoredRecord *) (pool->base + *offset), entry);
	note_row_in_page(pool, writer, *offset, entry->row);
	if (pack->count == 0 || entry->row < pack->least_row)
		pack->least_row = entry->row;
	if (entry->row > pack->greatest_row)
		pack->greatest_row = entry->row;
	pack->count++;
	pack->bytes = writer->records.bytes;
	pack->records = writer->records.first;
	return POOL_OK;
}

LeafFiller
ss_leaf_filler_make(const PoolIndex *index, Space space, uint32_t dimensions)
{
	size_t length = wide_length(space.width);
	double *scratch = index->pool->host->allocate(leaf_filler_bytes(space.width, dimensions));

	return (LeafFiller){.pool = index->pool,
						.shape = shape_in_trees(shape_of(index)),
						.narrows = holds_halves(shape_of(index)),
						.space = space,
						.pack.pack = {.kind = PACK_TREE, .dimensions = dimensions},
						.wide = scratch,
						.least = scratch + length,
						.greatest = scratch + 2 * length,
						.code = (int16_t *) (scratch + 3 * length),
						.halves = (uint16_t *) (scratch + 3 * length) + length};
}

void
ss_leaf_filler_release(const LeafFiller *filler)
{
	filler->pool->host->release(filler->wide);
}

static const double *
widen_member(const LeafFiller *filler, Member member)
{
	ss_vector_widen(&filler->shape, member->body, filler->space.width, filler->wide);
	return filler->wide;
}

static double
vector_length(const LeafFiller *filler, Member member)
{
	if (filler->space.stages > 0)
		return member_sketch(member, filler->space)->length;
	return holds_floats(&filler->shape) ? float_length(member->body, filler->space.width) : 0;
}

static void
fit_lengths(const LeafFiller *filler, Leaf *leaf, const Member *members)
{
	double shortest = INFINITY;
	double longest = 0;

	for (uint32_t i = 0; i < leaf->node.count; i++)
	{
		double length = vector_length(filler, members[i]);

		shortest = lesser(length, shortest);
		longest = greater(length, longest);
	}
	leaf->middle = (shortest + longest) / 2;
	leaf->half_range = round_up(greater(longest - leaf->middle, leaf->middle - shortest));
}

/* Leaves the bounding box in the scratch, and returns its longest side. */
static double
measure_box(const LeafFiller *filler, const Member *members, uint32_t count)
{
	uint32_t width = filler->space.width;
	double *least = memcpy(filler->least, widen_member(filler, members[0]), width * sizeof(double));
	double *greatest = memcpy(filler->greatest, least, width * sizeof(double));
	double side = ABSOLUTE_MARGIN;

	for (uint32_t member = 1; member < count; member++)
	{
		const double *wide = widen_member(filler, members[member]);

		for (uint32_t i = 0; i < width; i++)
		{
			least[i] = lesser(wide[i], least[i]);
			greatest[i] = greater(wide[i], greatest[i]);
		}
	}
	for (uint32_t i = 0; i < width; i++)
		side = greater(greatest[i] - least[i], side);
	return side;
}

/* The standard deviation of the distances from one member to some others. */
static double
measure_deviation(const LeafFiller *filler, const Member *members, uint32_t count)
{
	double sum = 0;
	double squares = 0;

	for (uint32_t i = 1; i <= DEVIATION_SAMPLES; i++)
	{
		double distance = filler->shape.distance(members[0]->body,
												 members[(count - 1) * i / DEVIATION_SAMPLES]->body,
												 filler->space.width);

		sum += distance / DEVIATION_SAMPLES;
		squares += distance * distance / DEVIATION_SAMPLES;
	}
	return sqrt(greater(squares - sum * sum, 0));
}

/*
 * Takes distances to be normal.  The nearest few of the crowd lie some deviations below the mean,
 * and the codes' error lets through all that lie that much higher.
 */
static bool
coarse_codes_pay(const LeafFiller *filler, const Member *members, uint32_t count, uint32_t crowd,
				 double side)
{
	double width = filler->space.width;
	double error = WORST_TO_MEAN_ERROR * side / (1 << COARSE_BITS) * sqrt(width / 12);
	double tail = 2 * log((double) crowd / USUAL_NEIGHBORS);
	double depth;

	if (crowd < LEAST_COARSE_CROWD || count <= DEVIATION_SAMPLES)
		return false;
	depth = sqrt(tail - log(2 * M_PI * tail)) - error / measure_deviation(filler, members, count);
	return erfc(depth / M_SQRT2) / 2 * (FALSE_HIT_COST + FALSE_HIT_COST_PER_COORDINATE * width) <
		   WORTHWHILE_SAVING * width;
}

uint8_t
ss_leaf_prepare(LeafFiller *filler, const Member *members, uint32_t count, uint32_t crowd)
{
	filler->side = measure_box(filler, members, count);
	if (filler->space.stages > 0)
		return FINE_BITS;
	if (filler->shape.forced_coarse ||
		coarse_codes_pay(filler, members, count, crowd, filler->side))
		return COARSE_BITS;
	return FINE_BITS;
}

/* As fine as the box allows.  Coarse codes use every value, so their middle is half a step off. */
static void
fit_grid(const LeafFiller *filler, Leaf *leaf)
{
	bool is_coarse = leaf->node.code_bits == COARSE_BITS;

	leaf->scale = (is_coarse ? 1 << COARSE_BITS : 2 * CODE_LIMIT) / filler->side;
	if (holds_floats(&filler->shape))
		leaf->scale = lesser(leaf->scale, MOST_STEPS / (leaf->middle + leaf->half_range));
	for (uint32_t i = 0; i < filler->space.width; i++)
		leaf->origin[i] = (filler->least[i] + filler->greatest[i] + is_coarse / leaf->scale) / 2;
}

static ALWAYS_INLINE void
store_code(CodeGroup *group, uint32_t bits, uint32_t lane, const int16_t *code, uint32_t width)
{
	for (uint32_t i = 0; i < width; i++)
		group->codes[code_slot(bits, lane, i)] |= (uint32_t) (code[i] + code_bias(bits))
												  << code_shift(bits, i);
}

static void
encode_member(const LeafFiller *filler, Leaf *leaf, const LeafArrays *arrays, uint32_t position,
			  Member member)
{
	uint32_t width = filler->space.width;
	CodeGroup *group = group_at(arrays, position);
	Coding coding =
		ss_point_encode(leaf, widen_member(filler, member), width, filler->least, filler->code);

	if (arrays->bits == FINE_BITS)
		store_code(group, FINE_BITS, position % CODE_LANES, filler->code, width);
	else
		store_code(group, COARSE_BITS, position % CODE_LANES, filler->code, width);
	group->squares[position % CODE_LANES] = (float) coding.square;
	leaf->error = greater(coding.error, leaf->error);
	leaf->code_length = greater(round_up(sqrt(coding.square)), leaf->code_length);
	arrays->lengths[position] = length_code(leaf, vector_length(filler, member));
	for (size_t stage = 0; stage < filler->space.stages; stage++)
		arrays->details[stage * leaf->node.count + position] =
			member_sketch(member, filler->space)->details[stage];
}

/* Appends the member's record unless the pack has it already. */
static PoolStatus
place_record(LeafFiller *filler, Member member, PoolOffset *offset)
{
	uint32_t dimensions = filler->pack.pack.dimensions;
	IndexEntry entry = {.row = member->word & RECORD_ROW_MASK,
						.size = dimensions * filler->shape.coordinate_size,
						.body = member->body};

	if (filler->base != NULL)
	{
		*offset = (const char *) member - filler->base;
		return POOL_OK;
	}
	if (filler->narrows)
	{
		entry.body = halves_from_floats(member->body, dimensions, filler->halves);
		entry.size = dimensions * SSTREE_HALVES;
	}
	return ss_pack_append(filler->pool, &filler->pack, &entry, offset);
}

static PoolStatus
place_copies(LeafFiller *filler, const CopyGroup *group, PoolOffset *listed)
{
	size_t size = copy_list_size(group->other_count + 1);
	CopyList *list;

	filler->pool->host->check_interrupts();
	POOL_TRY(ss_chain_append(filler->pool, filler->nodes, size, listed));
	list = memset(filler->pool->base + *listed, 0, size);
	*listed += LEADS_TO_COPIES;
	list->count = group->other_count + 1;
	for (uint32_t i = 0; i < list->count; i++)
		POOL_TRY(
			place_record(filler, i == 0 ? group->first : group->others[i - 1], &list->records[i]));
	return POOL_OK;
}

PoolStatus
ss_leaf_fill(LeafFiller *filler, Leaf *leaf, const Member *members)
{
	LeafArrays arrays = leaf_arrays(leaf, leaf->node, filler->space.width);

	fit_lengths(filler, leaf, members);
	fit_grid(filler, leaf);
	for (uint32_t i = 0; i < leaf->node.count; i++)
	{
		Member original = filler->space.stages > 0
							  ? member_sketch(members[i], filler->space)->original
							  : members[i];
		const CopyGroup *group = ss_copies_of(&filler->copies, original);

		encode_member(filler, leaf, &arrays, i, members[i]);
		POOL_TRY(group != NULL ? place_copies(filler, group, &arrays.records[i])
							   : place_record(filler, original, &arrays.records[i]));
	}
	return POOL_OK;
}
