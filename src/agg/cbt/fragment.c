/*
 * Compresses sorted records of the batch into a fragment, and decompresses them into the batch
 * again.  buffer.c and transfer.c are the callers.
 *
 * After the header come the packed columns (packing.c): the differences between hashes, each of the
 * words, and the sizes of the bodies.  The bodies themselves come last.
 */
#include <lz4.h>
#include <string.h>

#include "agg/cbt/packing.h"
#include "agg/cbt/tree.h"

/*
 * LZ4 takes longer than all else that happens to a record with a body.  So when it saves less than
 * half, the next fragments go without it.
 */
#define LZ4_LEAST_SAVING_DIVISOR 2
#define LZ4_PAUSE_FRAGMENTS 31

static void
gather_bodies(const CbtBatch *batch, const uint32_t *records, uint32_t count, char *out)
{
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t size = cbt_body_size(batch, records[i]);

		if (size <= SHORT_BODY)
			memcpy(out, cbt_body(batch, records[i]), SHORT_BODY);
		else
			memcpy(out, cbt_body(batch, records[i]), size);
		out += size;
	}
}

/* Returns the bytes stored, which are fewer than "size" only if they went through LZ4. */
static size_t
compress_bodies(Cbt *tree, const uint32_t *records, uint32_t count, size_t size, char *out)
{
	char *plain;
	int stored;

	if (size == 0)
		return 0;
	if (tree->lz4_pause > 0)
	{
		tree->lz4_pause--;
		gather_bodies(&tree->batch, records, count, out);
		return size;
	}
	plain = cbt_reserve_scratch(tree, &tree->fragment_bodies, size + SHORT_BODY);
	gather_bodies(&tree->batch, records, count, plain);
	stored = LZ4_compress_default(plain, out, (int) size,
								  (int) (size - 1 - size / LZ4_LEAST_SAVING_DIVISOR));
	if (stored > 0)
		return stored;
	tree->lz4_pause = LZ4_PAUSE_FRAGMENTS;
	memcpy(out, plain, size);
	return size;
}

/* Returns how many records from "from" on make one fragment, which is at least one. */
static uint32_t
measure_fragment(const Cbt *tree, uint32_t from, uint32_t to, size_t *body_bytes)
{
	uint32_t most = tree->limits.fragment_records;
	uint32_t pieces = (to - from + most - 1) / most;
	uint32_t count = (to - from + pieces - 1) / pieces;

	*body_bytes = 0;
	for (uint32_t i = 0; i < count && cbt_has_bodies(tree); i++)
	{
		uint32_t record = tree->sorted.records[from + i];
		size_t size = cbt_body_size(&tree->batch, record);

		if (i > 0 && *body_bytes + size > tree->limits.fragment_bodies)
			return i;
		__builtin_prefetch(cbt_body(&tree->batch, record));
		__builtin_prefetch(cbt_body(&tree->batch, record) + SHORT_BODY - 1);
		*body_bytes += size;
	}
	return count;
}

/*
 * Compresses the records of tree->sorted from "from" on, as many of those before "to" as make one
 * fragment.  The result is in tree->fragment, which the next call, or the next read from the file,
 * overwrites.
 */
CbtFragment *
cbt_compress(Cbt *tree, uint32_t from, uint32_t to)
{
	size_t body_bytes;
	uint32_t count = measure_fragment(tree, from, to, &body_bytes);
	const uint32_t *records = tree->sorted.records + from;
	const uint64_t *hashes = tree->sorted.hashes + from;
	size_t columns = 1 + (size_t) tree->shape.words + cbt_has_bodies(tree);
	size_t bound = sizeof(CbtFragment) + columns * packed_column_bound(count) + body_bytes +
				   SHORT_BODY + PACKING_SLACK;
	CbtFragment *fragment = (CbtFragment *) cbt_reserve_scratch(tree, &tree->fragment, bound);
	char *out = (char *) (fragment + 1);
	uint64_t values[MAX_FRAGMENT_RECORDS];

	CORE_ASSERT(count > 0 && count <= MAX_FRAGMENT_RECORDS);
	*fragment = (CbtFragment){.first_hash = hashes[0],
							  .last_hash = hashes[count - 1],
							  .records = count,
							  .body_bytes = body_bytes};
	values[0] = 0;
	for (uint32_t i = 1; i < count; i++)
		values[i] = hashes[i] - hashes[i - 1];
	out = pack_column(out, values, count);
	for (int word = 1; word <= tree->shape.words; word++)
	{
		const uint64_t *column = cbt_column(&tree->batch, word);

		for (uint32_t i = 0; i < count; i++)
			values[i] = column[records[i]];
		out = pack_column(out, values, count);
	}
	if (cbt_has_bodies(tree))
	{
		for (uint32_t i = 0; i < count; i++)
			values[i] = cbt_body_size(&tree->batch, records[i]);
		out = pack_column(out, values, count);
		fragment->stored_body_bytes = compress_bodies(tree, records, count, body_bytes, out);
		out += fragment->stored_body_bytes;
	}
	memset(out, 0, PACKING_SLACK);
	fragment->size = out + PACKING_SLACK - (char *) fragment;
	CORE_ASSERT(fragment->size <= bound);
	tree->counts.plain_bytes += columns * count * sizeof(uint64_t) + body_bytes;
	tree->counts.compressed_bytes += fragment->size;
	return fragment;
}

static void
decompress_bodies(Cbt *tree, const CbtFragment *fragment, const char *in, uint32_t from,
				  uint32_t to)
{
	uint64_t sizes[MAX_FRAGMENT_RECORDS];
	uint64_t *extents = tree->batch.extents + tree->batch.count;
	char *out = cbt_reserve_bodies(tree, fragment->body_bytes);
	size_t skipped = 0;
	size_t taken = 0;

	in = unpack_column(in, fragment->records, 0, to, sizes);
	for (uint32_t i = 0; i < from; i++)
		skipped += sizes[i];
	for (uint32_t i = from; i < to; i++)
	{
		*extents++ = (uint64_t) (tree->bodies_used + taken) << 32 | sizes[i];
		taken += sizes[i];
	}
	if (fragment->stored_body_bytes < fragment->body_bytes)
	{
		int wanted = (int) (skipped + taken);

		if (LZ4_decompress_safe_partial(in, out, (int) fragment->stored_body_bytes, wanted,
										(int) fragment->body_bytes) < wanted)
			tree->host->damaged(tree->host->context);
		in = out;
	}
	memmove(out, in + skipped, taken);
	tree->bodies_used += taken;
}

/*
 * Adds to the batch those of the fragment's records whose hashes are from batch_low to batch_high.
 * The others belong to leaves that share the fragment.
 */
void
cbt_decompress(Cbt *tree, const CbtFragment *fragment)
{
	CbtBatch *batch = &tree->batch;
	uint64_t *hashes = cbt_column(batch, CBT_HASH_COLUMN) + batch->count;
	uint32_t count = fragment->records;
	const char *in = unpack_column((const char *) (fragment + 1), count, 0, count, hashes);
	uint64_t hash = fragment->first_hash;
	uint32_t from = 0;
	uint32_t to = count;

	CORE_ASSERT(batch->count + count <= tree->batch_capacity);
	for (uint32_t i = 0; i < count; i++)
		hashes[i] = hash += hashes[i];
	while (from < to && hashes[from] < tree->batch_low)
		from++;
	while (from < to && hashes[to - 1] > tree->batch_high)
		to--;
	if (from == to)
		return;
	if (from > 0)
		memmove(hashes, hashes + from, (to - from) * sizeof(uint64_t));
	for (int word = 1; word <= tree->shape.words; word++)
		in = unpack_column(in, count, from, to, cbt_column(batch, word) + batch->count);
	if (cbt_has_bodies(tree))
		decompress_bodies(tree, fragment, in, from, to);
	batch->count += to - from;
}
