/*
 * The paper's Algorithm 4.  The upper entries are copied to a new bucket.  Their old slots are not
 * written: they are free once the old bucket ends before them.
 */
#include "index/buckethash/operations.h"

/* An even split leaves each bucket at least this share of the entries. */
#define EVEN_SHARE 3

/* Keys that come in order do not return, so their split leaves all but this share behind them. */
#define ORDERED_SHARE 6

/* A place is looked for in (low, high] that has from "least" to "most" entries below it. */
typedef struct Search
{
	BhPlace low;
	BhPlace high;
	uint32_t least;
	uint32_t most;
} Search;

typedef struct Tally
{
	uint32_t below;
	BhPlace last_below;
	BhPlace first_above;
} Tally;

static Tally
tally_around(const BhContents *contents, BhPlace place)
{
	Tally tally = {0, 0, BH_END};

	for (uint32_t i = 0; i < contents->count; i++)
	{
		BhPlace entry = contents->entries[i];
		BhPlace if_below = entry & -(BhPlace) (entry < place);
		BhPlace if_above = entry | -(BhPlace) (entry < place);

		tally.below += entry < place;
		tally.last_below = if_below > tally.last_below ? if_below : tally.last_below;
		tally.first_above = if_above < tally.first_above ? if_above : tally.first_above;
	}
	return tally;
}

/*
 * Keys are taken to ascend if the new one is among the last, and much of the bucket's range is
 * still empty above them.  A bucket does not know where it starts, so only a new least key tells of
 * descending ones.
 */
static Search
plan_search(const BhContents *contents, BhPlace end, BhPlace arriving)
{
	uint32_t count = contents->count;
	uint32_t rank = tally_around(contents, arriving).below;
	Search search = {tally_around(contents, 0).first_above,
					 tally_around(contents, BH_END).last_below, count / EVEN_SHARE,
					 count - count / EVEN_SHARE};

	if (rank >= count - count / ORDERED_SHARE &&
		end - search.high > (search.high - search.low) / ORDERED_SHARE)
	{
		search.least = count - count / ORDERED_SHARE;
		search.most = count - 1;
	}
	else if (rank == 0)
	{
		search.least = 1;
		search.most = count / ORDERED_SHARE;
	}
	return search;
}

/*
 * Tries the first bit in which the entries differ, as the paper does, and then further bits on the
 * side that got too many.  Zero if entries are repeated, which only damage can cause.
 */
static BhPlace
choose_cut(const BhContents *contents, Search search)
{
	while (search.low < search.high)
	{
		BhPlace cut = bh_roundest(search.low, search.high);
		Tally tally = tally_around(contents, cut);

		if (tally.below < search.least)
			search.low = tally.first_above;
		else if (tally.below > search.most)
			search.high = tally.last_below;
		else
			return cut;
	}
	return 0;
}

static PoolStatus
link_new_bucket(Pool *pool, BhView *view, BhPlace cut, BhLink fresh)
{
	BhRange moved = {cut, view->end};

	POOL_TRY(pool_map_growth(pool));
	POOL_TRY(bh_tables_divide(pool, cut));
	bh_commit_end(pool, view, cut, fresh);
	return bh_tables_assign(pool, moved, fresh);
}

PoolStatus
bh_split(Pool *pool, BhView *view, BhContents *contents, BhPlace arriving)
{
	BhPlace cut = choose_cut(contents, plan_search(contents, view->end, arriving));
	uint32_t moving = 0;
	PoolOffset fresh;
	PoolStatus status;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_PAGE, bh_offset(view->link)));
	CORE_ASSERT(contents->count >= 2);
	if (cut == 0)
		return bh_damaged(pool, view->link, "holds an entry many times");
	for (uint32_t i = 0; i < contents->count; i++)
	{
		BhPlace entry = contents->entries[i];

		contents->entries[moving] = entry;
		moving += entry >= cut;
	}
	POOL_TRY(pool_allocate(pool, sizeof(BhBucket), &fresh));
	POOL_TRY(bh_bucket_write(pool, fresh, contents->entries, moving, view->end, view->next));

	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	status = link_new_bucket(pool, view, cut, bh_link(fresh, false));
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
	if (view->end == cut)
		bh_measure_reach(view);
	else
		POOL_TRY(pool_free(pool, fresh, sizeof(BhBucket)));
	return status;
}
