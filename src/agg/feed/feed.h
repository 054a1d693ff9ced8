/*
 * A Feed reads the node's child, and gives the values of expressions over its rows as vectors.
 * The fast grouper (src/agg/fast) is its only user.
 *
 * If the child is a plain scan of a heap, the Feed takes the tuples straight from its pages, and
 * applies the scan's filter and target list itself.  Any other child is asked for a row at a time.
 */
#ifndef PMACCEL_AGG_FEED_H
#define PMACCEL_AGG_FEED_H

#include "nodes/execnodes.h"

#include "agg/records/vector.h"

typedef struct Feed Feed;

/* Whether the plan of a CBT Aggregate lets a Feed read pages.  The child's expressions do not run.
 */
extern bool feed_can_read_pages(const CustomScan *plan);

/* The node's child must have been initialized. */
extern Feed *feed_create(CustomScanState *node);

/*
 * Asks for an expression over the child's columns, and returns the vector that will hold it.  In a
 * row that the filter rejects, the expression is null and is not evaluated.  The filter may be
 * NULL.
 */
extern const Vector *feed_add(Feed *feed, Expr *expression, Expr *filter);

/* The same for a numeric or an integer, of which only Vector.decimals is wanted. */
extern const Vector *feed_add_decimals(Feed *feed, Expr *expression, Expr *filter);

/* Call before each pass over the child. */
extern void feed_begin(Feed *feed);

/* Fills the vectors, and returns the number of rows; zero at the end.  They last until the next. */
extern int feed_next(Feed *feed);

extern bool feed_reads_pages(const Feed *feed);

#endif
