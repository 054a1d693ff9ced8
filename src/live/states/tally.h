/*
 * Turns one row of a live view's table into a partial state.  Triggers, rebuilds and recounts use
 * it.  It evaluates the view's expressions, so the caller must be acting as the view's owner.
 */
#ifndef PMACCEL_LIVE_TALLY_H
#define PMACCEL_LIVE_TALLY_H

#include "executor/tuptable.h"
#include "utils/rel.h"

#include "live/states/shape.h"

#define ROW_ADDED 1
#define ROW_TAKEN (-1)

typedef struct Tally Tally;

/*
 * The rows will have the layout of "relation", which is the table or a partition, or with NULL that
 * of the table.  The Tally lives in the current memory context until tally_end().
 */
extern Tally *tally_begin(Shape *shape, Relation relation);
extern void tally_end(Tally *tally);

/* Returns false if the view's WHERE rejects the row.  The state is valid until the next call. */
extern bool tally_row(Tally *tally, TupleTableSlot *row, int sign, uint64 *hash, Bytes *state);

/* Do two rows agree in every column that the view reads? */
extern bool tally_rows_agree(const Tally *tally, TupleTableSlot *a, TupleTableSlot *b);

/* A partition's number for a column of the view's table. */
extern AttrNumber column_in_partition(const Shape *shape, AttrNumber column, Relation partition);

#endif
