/*
 * The invariants of the README as code, and recovery, which has nothing to mend.
 */
#include "index/sstree/verify.h"

#include <inttypes.h>

#include "index/sstree/search.h"

static bool
suits_run(const SstreeShape *shape, const Run *run, const IndexEntry *entry)
{
	RunKind kind = ss_vector_kind(shape, entry->body, entry->size);

	if (entry->row < run->least_row || entry->row > run->greatest_row)
		return false;
	if (run->kind == RUN_TREE || run->kind == RUN_ZERO)
		return kind == run->kind && entry->size == run->dimensions * shape->coordinate_size;
	return (kind == RUN_LAST) == (run->kind == RUN_LAST);
}

/* The run is NULL for the buffer. */
static PoolStatus
check_records(PoolIndex *index, ChainCursor cursor, const Run *run, EntryVisitor visit,
			  void *context)
{
	const SstreeShape *shape = shape_of(index);
	uint64_t count = 0;
	uint64_t bytes = 0;
	Record record;

	while (chain_next_record(&cursor, &record))
	{
		const IndexEntry *entry = &record.entry;

		REQUIRE(index->pool,
				entry->row != 0 && entry->size % shape->coordinate_size == 0 &&
					entry->size / shape->coordinate_size <= SSTREE_MAX_DIMENSIONS &&
					(run == NULL || suits_run(shape, run, entry)),
				"record %" PRIu64 " does not belong where it is", record.offset);
		if (!record.removed)
			visit(context, entry);
		bytes += record_size(entry->size);
		if (++count % RECORDS_BETWEEN_PAUSES == 0)
			pool_pause(index->pool);
	}
	POOL_TRY(cursor.status);
	REQUIRE(index->pool, run == NULL || (count > 0 && count == run->count && bytes == run->bytes),
			"a run holds other records than the manifest says");
	return POOL_OK;
}

static PoolStatus
mark_pages(Pool *pool, PoolMarks *marks)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read_checked(pool, &manifest));
	POOL_TRY(marks_add(marks, manifest.offset, manifest.size));
	for (uint32_t i = 0; i < manifest.run_count; i++)
	{
		POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->runs[i].records), marks));
		POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->runs[i].nodes), marks));
	}
	POOL_TRY(ss_chain_mark(chain_cursor(pool, manifest.stored->basis), marks));
	return ss_chain_mark(buffer_cursor(pool, &manifest), marks);
}

PoolStatus
ss_recover(PoolIndex *index, PoolMarks *marks, bool power_lost)
{
	ss_scrap_forget(index->pool);
	return mark_pages(index->pool, marks);
}

static PoolStatus
check_basis(Pool *pool)
{
	Forest forest;

	POOL_TRY(ss_forest_read(pool, &forest));
	REQUIRE(pool,
			forest.basis.matrix == NULL ||
				ss_basis_gain(pool->host, &forest.basis) == forest.basis.gain,
			"the basis does not match its gain");
	return POOL_OK;
}

PoolStatus
ss_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Pool *pool = index->pool;
	Forest forest;

	POOL_TRY(mark_pages(pool, marks));
	POOL_TRY(ss_scrap_mark(pool, marks));
	POOL_TRY(check_basis(pool));
	for (uint32_t i = 0;; i++)
	{
		Run run;

		/* Again for each step, since checking records pauses. */
		POOL_TRY(ss_forest_read(pool, &forest));
		if (i >= forest.run_count)
			return check_records(index, forest.buffer, NULL, visit, context);
		run = forest.runs[i];
		POOL_TRY(check_records(index, chain_cursor(pool, run.records), &run, visit, context));
		POOL_TRY(ss_forest_read(pool, &forest));
		if (run.kind == RUN_TREE)
			POOL_TRY(ss_verify_tree(index, &run, &forest.basis));
	}
}
