/*
 * Verifies an index, in itself and against its table.  pmaccel_check() calls this, and so does the
 * scan driver before CLUSTER relies on an index.
 */
#ifndef PMACCEL_CHECK_H
#define PMACCEL_CHECK_H

#include "utils/rel.h"

/*
 * Verifies the structure, and that it and the log have exactly the entries that the table calls
 * for. Raises an error that names the first fault, and condemns the pool if the fault is its own.
 * The caller's lock on the table must keep writers out.
 */
extern void check_entries(Relation heap, Relation index);

/* The same, and then raises an error if two live rows of a unique index have one key. */
extern void check_index(Relation heap, Relation index);

#endif
