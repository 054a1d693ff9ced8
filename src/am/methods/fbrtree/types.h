/*
 * The types that fbrtree indexes.  A SpatialType says which key stands for a value, and which keys
 * an operator could accept.  Whether it does accept one is always left to the operator itself.
 * fbrtree_method.c finds an index's type, and search.c calls it for each scan key.
 */
#ifndef PMACCEL_FBRTREE_TYPES_H
#define PMACCEL_FBRTREE_TYPES_H

#include "access/relscan.h"
#include "access/skey.h"
#include "utils/relcache.h"

#include "index/fbrtree/fbrtree.h"

/* The support functions, all optional. */
#define FBR_OPTIONS_PROC 1 /* declares an operator class's options */
#define FBR_TYPE_PROC 2    /* returns the SpatialType, if that is defined outside this folder */
#define FBR_PLANNER_PROC 3 /* see postgis/paths.c */

/* Strategies are numbered as in the types' GiST classes. */
#define CUBE_COORDINATE_STRATEGY 15
#define CUBE_TAXICAB_STRATEGY 16
#define CUBE_EUCLIDEAN_STRATEGY 17
#define CUBE_CHEBYSHEV_STRATEGY 18
#define POINT_IN_BOX_STRATEGY 28
#define POINT_IN_POLYGON_STRATEGY 48
#define POINT_IN_CIRCLE_STRATEGY 68

/* Some dozens of rounding errors, as a share of the numbers involved. */
#define ROUNDING_SHARE 0x1p-46

typedef struct Search Search;

typedef struct SpatialType
{
	bool boxes;     /* keys are boxes, not points */
	int dimensions; /* zero for cube, where an option gives them */

	/*
	 * The type on the right of a strategy's operator, or InvalidOid if there is no such strategy.
	 */
	Oid (*operand_type)(Oid indexed_type, StrategyNumber strategy);

	/* Optional: is it a strategy for ORDER BY?  By default those from 15 to 18 are. */
	bool (*is_order)(StrategyNumber strategy);

	void (*make_key)(const FbrShape *shape, Datum value, double *key);

	/* Writes the value that a key was made from.  NULL where keys only bound their values. */
	void (*restore)(const double *key, void *value);

	/* Optional: runs at the start of each search, before order() and narrow(). */
	void (*start)(Search *search, const IndexScanDescData *scan);

	/* Narrows the search's window, but to no less than the keys that may match. */
	void (*narrow)(Search *search, StrategyNumber strategy, Datum operand);

	/* Sets the query's order.  Its distance is the operator's if restore() is set, else no more. */
	void (*order)(Search *search, StrategyNumber strategy, Datum operand);
} SpatialType;

/* PoolIndex.shape */
typedef struct SpatialShape
{
	FbrShape core; /* first, so that the structure can read it */
	const SpatialType *type;
	Oid type_oid;
} SpatialShape;

/* NULL unless the type is point, box, polygon or circle. */
extern const SpatialType *planar_type(Oid type);

/* NULL unless the function is the one that declares the options of a class for cube. */
extern const SpatialType *cube_type(Oid options_function);

/* How many of a cube's dimensions the index holds. */
extern int cube_index_dimensions(Relation index);

extern int cube_dimensions(Datum cube);

/* Makes a key that every search returns, for a value that no box can stand for. */
static inline void
set_key_apart(const FbrShape *shape, double *key)
{
	for (int i = 0; i < fbr_key_length(shape); i++)
		key[i] = NAN;
}

#endif
