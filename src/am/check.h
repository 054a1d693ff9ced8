/*
 * Verification of an index, in itself and against its table.
 */
#ifndef PMACCEL_CHECK_H
#define PMACCEL_CHECK_H

#include "utils/rel.h"

/* Raises an error that names the first fault.  The caller's lock must keep writers out. */
extern void check_index(Relation heap, Relation index);

#endif
