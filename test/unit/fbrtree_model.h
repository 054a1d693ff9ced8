/*
 * An FBR-tree beside a plain array of its entries, against which searches are judged.
 */
#ifndef PMACCEL_TEST_FBRTREE_MODEL_H
#define PMACCEL_TEST_FBRTREE_MODEL_H

#include "fbrtree_keys.h"
#include "support.h"

typedef struct SpatialRow
{
	bool present;
	bool is_null;
	uint32_t changed_at; /* Spatial.clock, when it last came or went */
	uint32_t seen_in;    /* the last search that returned it */
} SpatialRow;

typedef struct Spatial
{
	FbrShape shape;
	Pool pool;
	PoolIndex index;
	SpatialRow *rows; /* by row number */
	double *keys;
	RowId last_row;
	uint32_t clock;
} Spatial;

extern Spatial *spatial_create(FbrShape shape, size_t most_rows);
extern void spatial_destroy(Spatial *model);

extern double *spatial_key(const Spatial *model, RowId row);
extern IndexEntry spatial_entry(const Spatial *model, RowId row);

/* Gives the next row a key, or that of fbr_test_entry() for NULL.  Leaves the tree alone. */
extern RowId spatial_add(Spatial *model, const double *key);

/* The same, and inserts it.  Tidies if asked to. */
extern void spatial_insert(Spatial *model, const double *key);

/* Builds the empty tree from the rows that are present. */
extern void spatial_build(Spatial *model, size_t memory);

extern void spatial_tidy(Spatial *model);

/* Sweeps about this share of the rows. */
extern void spatial_sweep(Spatial *model, int percent);

/* Checks the structure, that no space is leaked, and that it holds just the rows present. */
extern void spatial_verify(Spatial *model);

/* The judge of one search.  Rows that come or go during it may be returned, or not. */
typedef struct Judge
{
	Spatial *model;
	const FbrQuery *query;
	bool ordered;
	uint32_t began_at;
	size_t count;
	FbrMatch last;
} Judge;

extern Judge judge_begin(Spatial *model, const FbrQuery *query, bool ordered);

/* An FbrVisitor, whose context is the judge. */
extern void judge_matches(void *context, const FbrMatch *matches, uint32_t count);

/* Checks that nothing was missed, and gives the number of matches. */
extern size_t judge_end(const Judge *judge);

/* Judges a cursor's search.  "between", unless NULL, is called after each batch. */
extern size_t spatial_check_cursor(Spatial *model, const FbrQuery *query, size_t memory,
								   void (*between)(Spatial *model));

/* Judges a one-pass search. */
extern size_t spatial_check_search(Spatial *model, const FbrQuery *query);

#endif
