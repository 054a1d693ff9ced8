/*
 * Turns the keys of an fbrtree scan into an FbrQuery, and tests its matches with the real
 * operators.  matches.c, reorder.c and scan.c call this.
 *
 * A query has a "window": a least and a greatest value for each number in a key.  Each condition
 * narrows it.  It may let through keys that do not match, but never excludes one that does.
 */
#ifndef PMACCEL_FBRTREE_SEARCH_H
#define PMACCEL_FBRTREE_SEARCH_H

#include <math.h>

#include "access/relscan.h"
#include "utils/geo_decls.h"

#include "am/methods/fbrtree/types.h"

typedef struct Condition
{
	FmgrInfo *function;
	Datum operand; /* detoasted */
	bool may_fail; /* the operator computes, and so can overflow; the others only compare */
} Condition;

/* Room for what SpatialType.restore() writes. */
typedef union RestoredValue
{
	Point point;
	BOX box;
} RestoredValue;

typedef enum MatchVerdict
{
	MATCH_REJECTED,
	MATCH_ACCEPTED,
	MATCH_DOUBTFUL /* return it with xs_recheck, so that the executor tests its row */
} MatchVerdict;

struct Search
{
	const SpatialShape *shape;
	MemoryContext memory; /* lasts as long as the scan */
	void *type_state;     /* NULL at first, and then the type's own */
	FbrQuery query;
	Condition *conditions; /* room for one from each scan key */
	int condition_count;
	bool is_ordered; /* there is an ORDER BY key, and its operand is not NULL */
	bool by_high;    /* in an order along an axis: of the high side, not the low */

	/* A type whose keys only bound its values may set these three.  This one tests a key. */
	MatchVerdict (*test_key)(const Search *search, const double *key);

	/* Turns a match's distance into the operator's unit.  Monotonic, and zero only at zero. */
	double (*least_distance)(const Search *search, double distance);

	/* The most that the operator can give for a match, or infinity. */
	double (*greatest_distance)(const Search *search, const FbrMatch *match);

	/* Where one window would be too wide, the type sets this to go through several in turn. */
	bool (*next_window)(Search *search);
	int windows_passed;

	/* For next_window(): the window before any is chosen, and the state of the choice. */
	double common_least[FBR_MAX_KEY_LENGTH];
	double common_most[FBR_MAX_KEY_LENGTH];
	double enclosure[FBR_MAX_KEY_LENGTH];
	int enclosed_dimensions;
};

/* Returns false if no row can match.  May allocate in the current context. */
extern bool search_start(Search *search, const IndexScanDescData *scan);

/* Moves the query on to the next window, if there is one. */
static inline bool
search_advance(Search *search)
{
	search->windows_passed++;
	return search->next_window != NULL && search->next_window(search);
}

/* For search_test(): applies a condition that may_fail.  The verdict is doubtful if it does. */
extern MatchVerdict search_try_condition(const Condition *condition, const RestoredValue *value);

/* Must the executor test every row, because the keys only bound their values? */
static inline bool
search_needs_recheck(const Search *search)
{
	return search->condition_count > 0 && search->shape->type->restore == NULL;
}

/* Tests a match against the conditions.  If its value can be restored, writes that to "value". */
static pg_attribute_always_inline MatchVerdict
search_test(const Search *search, const FbrMatch *match, RestoredValue *value)
{
	const SpatialType *type = search->shape->type;
	MatchVerdict verdict = MATCH_ACCEPTED;

	if (match->key == NULL)
		return MATCH_ACCEPTED;
	if (type->restore == NULL)
	{
		/* A key that was set apart comes with every window, and only the first may return it. */
		if (search->windows_passed > 0 && isnan(match->key[0]))
			return MATCH_REJECTED;
		if (!search_needs_recheck(search))
			return MATCH_ACCEPTED;
		return search->test_key != NULL ? search->test_key(search, match->key) : MATCH_DOUBTFUL;
	}
	type->restore(match->key, value);
	for (int i = 0; i < search->condition_count; i++)
	{
		const Condition *condition = &search->conditions[i];

		if (condition->may_fail)
		{
			MatchVerdict tried = search_try_condition(condition, value);

			if (tried == MATCH_REJECTED)
				return MATCH_REJECTED;
			if (tried == MATCH_DOUBTFUL)
				verdict = MATCH_DOUBTFUL;
		}
		else if (!DatumGetBool(FunctionCall2(condition->function, PointerGetDatum(value),
											 condition->operand)))
			return MATCH_REJECTED;
	}
	return verdict;
}

/* Is there an order, for which the keys give only lower bounds? */
static inline bool
search_needs_reorder(const Search *search)
{
	return search->is_ordered && search->shape->type->restore == NULL;
}

/* These bound one double of the key.  A NaN bounds nothing. */
static inline void
window_at_least(FbrQuery *query, int position, double bound)
{
	if (bound > query->least[position])
		query->least[position] = bound;
}

static inline void
window_at_most(FbrQuery *query, int position, double bound)
{
	if (bound < query->most[position])
		query->most[position] = bound;
}

/* How far a key is from the query's target along one axis; zero if either has a NaN there. */
static inline double
gap_to_target(const FbrQuery *query, const double *key, int dimensions, int axis)
{
	double above = key[axis] - query->target[dimensions + axis];
	double below = query->target[axis] - key[dimensions + axis];

	return above > 0 ? above : below > 0 ? below : 0;
}

#endif
