/*
 * The host of a compressed buffer tree whose records are a hash and a bundle.  A bundle keeps its
 * different keys apart by itself, so the tree compares only hashes.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "agg/records/storage.h"
#include "live/states/bundle.h"
#include "live/states/bundler.h"

/* A guess at a state's bytes for each key and each measure. */
#define USUAL_FIELD_BYTES 8

#define PAIRS_AT_A_TIME 256

struct Bundler
{
	Storage storage; /* first, for the callbacks */
	CbtHost host;
	void (*write_block)(void *context, uint64_t offset, const void *data, size_t size);
	ResourceOwner resources;
	Cbt *tree;
	CbtBatch *batch;
	const Shape *shape;
	MemoryContext garbage;
	StringInfoData sums[2];

	CbtGroup series; /* the records that have yet to be returned */
};

static inline Bytes
body_of(const Bundler *bundler, uint32 record)
{
	return (Bytes){cbt_body(bundler->batch, record), cbt_body_size(bundler->batch, record)};
}

static inline void
set_body(Bundler *bundler, uint32 record, Bytes bundle)
{
	memcpy(cbt_set_body(bundler->tree, record, bundle.size), bundle.data, bundle.size);
}

/* The pairs of one hash are adjacent, so we add them all up before their record gets a new body. */
static void
merge_pairs(void *context, const CbtPair *pairs, uint32_t count)
{
	Bundler *bundler = context;
	MemoryContext caller = MemoryContextSwitchTo(bundler->garbage);

	for (uint32 i = 0; i < count;)
	{
		uint32 into = pairs[i].into;
		Bytes sum = body_of(bundler, into);

		for (; i < count && pairs[i].into == into; i++)
		{
			Bytes more = body_of(bundler, pairs[i].from);
			char *out = reserve_bytes(&bundler->sums[i % 2], sum.size + more.size);

			sum = (Bytes){out, bundle_merge(bundler->shape, sum, more, out)};
			if (!bundler->garbage->isReset)
				MemoryContextReset(bundler->garbage);
		}
		set_body(bundler, into, sum);
	}
	MemoryContextSwitchTo(caller);
}

/* The first write opens the file, which must outlive a subtransaction that adds to the bundler. */
static void
write_for_creator(void *context, uint64_t offset, const void *data, size_t size)
{
	Bundler *bundler = context;
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = bundler->resources;
	bundler->write_block(context, offset, data, size);
	CurrentResourceOwner = caller;
}

Bundler *
bundler_begin(const Shape *shape, double expected)
{
	Bundler *bundler = palloc0(sizeof(Bundler));
	CbtShape layout = {.usual_body = (size_t) USUAL_FIELD_BYTES *
									 (1 + shape->key_count + shape->measure_count),
					   .expected_records = expected,
					   .memory_limit = get_hash_memory_limit()};

	storage_init(&bundler->storage, &bundler->host);
	bundler->host.merge = merge_pairs;
	bundler->write_block = bundler->host.write;
	bundler->host.write = write_for_creator;
	bundler->resources = CurrentResourceOwner;
	bundler->tree = cbt_create(&layout, &bundler->host);
	bundler->batch = cbt_batch(bundler->tree);
	bundler->shape = shape;
	bundler->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "live view merge", ALLOCSET_SMALL_SIZES);
	initStringInfo(&bundler->sums[0]);
	initStringInfo(&bundler->sums[1]);
	return bundler;
}

void
bundler_end(Bundler *bundler)
{
	storage_reset(&bundler->storage);
	MemoryContextDelete(bundler->storage.memory);
	MemoryContextDelete(bundler->garbage);
	pfree(bundler->sums[0].data);
	pfree(bundler->sums[1].data);
	pfree(bundler);
}

void
bundler_add(Bundler *bundler, uint64 hash, Bytes bundle)
{
	uint32 record = cbt_append(bundler->tree);

	cbt_column(bundler->batch, CBT_HASH_COLUMN)[record] = hash;
	set_body(bundler, record, bundle);
}

void
bundler_add_row(Bundler *bundler, Tally *tally, TupleTableSlot *row, int sign)
{
	uint64 hash;
	Bytes state;

	if (tally_row(tally, row, sign, &hash, &state))
		bundler_add(bundler, hash, state);
}

/* The tree has not merged the records of a hash that outgrow its batch. */
static void
merge_into_leader(Bundler *bundler, const CbtGroup *part)
{
	CbtPair pairs[PAIRS_AT_A_TIME];

	for (uint32 done = part->begins ? 1 : 0; done < part->count;)
	{
		uint32 count = 0;

		while (done < part->count && count < PAIRS_AT_A_TIME)
			pairs[count++] = (CbtPair){.into = part->leader, .from = part->records[done++]};
		merge_pairs(bundler, pairs, count);
	}
}

static bool
read_series(Bundler *bundler)
{
	CbtGroup *series = &bundler->series;

	if (!cbt_read(bundler->tree, series))
		return false;
	if (series->is_series)
		return true;
	merge_into_leader(bundler, series);
	while (!series->ends && cbt_read(bundler->tree, series))
		merge_into_leader(bundler, series);
	series->records = &series->leader;
	series->count = 1;
	return true;
}

bool
bundler_next(Bundler *bundler, uint64 *hash, Bytes *bundle)
{
	CbtGroup *series = &bundler->series;
	uint32 record;

	if (series->count == 0 && !read_series(bundler))
		return false;
	record = *series->records++;
	series->count--;
	*hash = cbt_column(bundler->batch, CBT_HASH_COLUMN)[record];
	*bundle = body_of(bundler, record);
	return true;
}
