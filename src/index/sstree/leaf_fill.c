/*
 * From a leaf's vectors to its grid, its codes and its records.
 */
#include "index/sstree/leaf_fill.h"

PoolStatus
ss_run_append(Pool *pool, RunWriter *writer, const IndexEntry *entry, PoolOffset *offset)
{
	Run *run = &writer->run;

	POOL_TRY(ss_chain_append(pool, &writer->records, record_size(entry->size), offset));
	record_write((StoredRecord *) (pool->base + *offset), entry);
	if (run->count == 0 || entry->row < run->least_row)
		run->least_row = entry->row;
	if (entry->row > run->greatest_row)
		run->greatest_row = entry->row;
	run->count++;
	run->bytes = writer->records.bytes;
	run->records = writer->records.first;
	return POOL_OK;
}

LeafFiller
ss_leaf_filler_make(const PoolIndex *index, Space space, uint32_t dimensions)
{
	size_t length = wide_length(space.width);
	double *scratch = index->pool->host->allocate(leaf_filler_bytes(space.width));

	return (LeafFiller){
		.pool = index->pool,
		.shape = shape_of(index),
		.space = space,
		.run.run = {.kind = RUN_TREE, .projected = space.stages > 0, .dimensions = dimensions},
		.wide = scratch,
		.least = scratch + length,
		.greatest = scratch + 2 * length,
		.code = (int16_t *) (scratch + 3 * length)};
}

void
ss_leaf_filler_release(const LeafFiller *filler)
{
	filler->pool->host->release(filler->wide);
}

static const double *
widen_member(const LeafFiller *filler, Member member)
{
	ss_vector_widen(filler->shape, member->body, filler->space.width, filler->wide);
	return filler->wide;
}

static double
vector_length(const LeafFiller *filler, Member member)
{
	if (filler->space.stages > 0)
		return member_sketch(member, filler->space)->length;
	return holds_floats(filler->shape) ? float_length(member->body, filler->space.width) : 0;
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

/* Centres the grid on the bounding box, and makes it as fine as the longest side allows. */
static void
fit_grid(const LeafFiller *filler, Leaf *leaf, const Member *members)
{
	uint32_t width = filler->space.width;
	double *least = memcpy(filler->least, widen_member(filler, members[0]), width * sizeof(double));
	double *greatest = memcpy(filler->greatest, least, width * sizeof(double));
	double side = ABSOLUTE_MARGIN;

	for (uint32_t member = 1; member < leaf->node.count; member++)
	{
		const double *wide = widen_member(filler, members[member]);

		for (uint32_t i = 0; i < width; i++)
		{
			least[i] = lesser(wide[i], least[i]);
			greatest[i] = greater(wide[i], greatest[i]);
		}
	}
	for (uint32_t i = 0; i < width; i++)
	{
		leaf->origin[i] = (least[i] + greatest[i]) / 2;
		side = greater(greatest[i] - least[i], side);
	}
	leaf->scale = 2 * CODE_LIMIT / side;
	if (holds_floats(filler->shape))
		leaf->scale = lesser(leaf->scale, MOST_STEPS / (leaf->middle + leaf->half_range));
}

static void
encode_member(const LeafFiller *filler, Leaf *leaf, const LeafArrays *arrays, uint32_t position,
			  Member member)
{
	uint32_t width = filler->space.width;
	CodeGroup *group = group_at(arrays, width, position);
	const int16_t *code = filler->code;
	Coding coding =
		ss_point_encode(leaf, widen_member(filler, member), width, filler->least, filler->code);

	for (uint32_t i = 0; i < width; i++)
		group->codes[code_slot(position % CODE_LANES, i)] = (uint8_t) (code[i] + CODE_BIAS);
	group->squares[position % CODE_LANES] = (float) coding.square;
	leaf->error = greater(coding.error, leaf->error);
	leaf->code_length = greater(round_up(sqrt(coding.square)), leaf->code_length);
	arrays->lengths[position] = length_code(leaf, vector_length(filler, member));
	for (size_t stage = 0; stage < filler->space.stages; stage++)
		arrays->details[stage * leaf->node.count + position] =
			member_sketch(member, filler->space)->details[stage];
}

PoolStatus
ss_leaf_fill(LeafFiller *filler, Leaf *leaf, const Member *members)
{
	LeafArrays arrays = leaf_arrays(leaf, filler->space.width, leaf->node.count);

	fit_lengths(filler, leaf, members);
	fit_grid(filler, leaf, members);
	for (uint32_t i = 0; i < leaf->node.count; i++)
	{
		Member record = filler->space.stages > 0
							? member_sketch(members[i], filler->space)->original
							: members[i];
		IndexEntry entry = {.row = record->word & RECORD_ROW_MASK,
							.size = filler->run.run.dimensions * filler->shape->coordinate_size,
							.body = record->body};

		encode_member(filler, leaf, &arrays, i, members[i]);
		POOL_TRY(ss_run_append(filler->pool, &filler->run, &entry, &arrays.records[i]));
	}
	return POOL_OK;
}
