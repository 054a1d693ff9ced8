/*
 * Computes an fbrtree scan's ORDER BY distance from a row in the table.  reorder.c calls this for
 * the types whose keys only bound their values: polygon, circle, cube and PostGIS's.
 */
#ifndef PMACCEL_FBRTREE_ROW_DISTANCE_H
#define PMACCEL_FBRTREE_ROW_DISTANCE_H

#include "access/genam.h"
#include "access/relscan.h"

#include "am/pools/row.h"

typedef struct RowDistance RowDistance;

typedef enum RowOutcome
{
	ROW_MEASURED,
	ROW_NULL,        /* the operator returns NULL for it, as PostGIS's does for an empty value */
	ROW_INVISIBLE,   /* the scan's snapshot sees no version of it */
	ROW_UNMEASURABLE /* the operator raises an error for it; see try_operator() */
} RowOutcome;

/* The result lives in the current memory context. */
extern RowDistance *row_distance_begin(IndexScanDesc scan);

/* "operand" is the detoasted right side of the scan's ORDER BY operator. */
extern RowOutcome row_distance_measure(RowDistance *state, RowId row, Datum operand,
									   double *distance);

/* Releases the pin on the heap page that was read last. */
extern void row_distance_end(RowDistance *state);

#endif
