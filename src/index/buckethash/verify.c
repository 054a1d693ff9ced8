/*
 * The invariants of README.md, as code.  Those of the list and of the lookup tables are checked by
 * the walks over them.
 */
#include "index/buckethash/operations.h"

typedef struct Verifier
{
	Pool *pool;
	EntryVisitor visit;
	void *context;
} Verifier;

static const char *
entry_fault(const BhBucket *bucket, BhPlace start, BhPlace entry, uint32_t slot)
{
	uint64_t key = bh_key(entry);

	if (bh_row(entry) == 0 || bh_tail(entry) >> (ROW_BITS + 1) != 0)
		return "has an entry with an impossible row";
	if (entry < start)
		return "has an entry that belongs in an earlier bucket";
	if (bh_displacement(key, slot) > bh_reach(bucket, bh_home_line(key)))
		return "has an entry that a search would not reach";
	return NULL;
}

static PoolStatus
verify_bucket(void *context, const BhView *view, BhPlace start)
{
	const Verifier *verifier = context;
	BhContents contents;

	bh_gather(view, &contents);
	for (uint32_t i = 0; i < contents.count; i++)
	{
		const char *fault =
			entry_fault(view->bucket, start, contents.entries[i], contents.slots[i]);
		IndexEntry entry = bh_entry_at(contents.entries[i]);

		if (fault != NULL)
			return bh_damaged(verifier->pool, view->link, fault);
		verifier->visit(verifier->context, &entry);
	}
	return POOL_OK;
}

PoolStatus
buckethash_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Verifier verifier = {index->pool, visit, context};

	POOL_TRY(bh_walk_list(index->pool, marks, verify_bucket, &verifier));
	return bh_tables_verify(index->pool, marks);
}
