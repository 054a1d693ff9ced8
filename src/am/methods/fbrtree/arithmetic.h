/*
 * Calls a geometric operator on a value whose row the query may never see.  The scan's conditions
 * (search.c) and distances (planar.c, reorder.c) need this.
 */
#ifndef PMACCEL_FBRTREE_ARITHMETIC_H
#define PMACCEL_FBRTREE_ARITHMETIC_H

#include "fmgr.h"

/*
 * Returns false if the function raised a data exception, such as an overflow or an underflow.  The
 * caller must then hand the row to the executor, which calls the operator itself, and so raises
 * the error only if the row is visible.  Both arguments must be detoasted.
 */
extern bool try_operator(FmgrInfo *function, Datum left, Datum right, Datum *result);

/* The same, for an operator that may return NULL. */
extern bool try_nullable_operator(FmgrInfo *function, Datum left, Datum right,
								  NullableDatum *result);

#endif
