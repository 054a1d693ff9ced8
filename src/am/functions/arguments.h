/*
 * Checks on the arguments of the SQL functions that take an index.
 */
#ifndef PMACCEL_ARGUMENTS_H
#define PMACCEL_ARGUMENTS_H

#include "fmgr.h"

/* Raises an error for NULL. */
extern Datum required_argument(FunctionCallInfo fcinfo, int number, const char *name);

/*
 * InvalidOid if the relation is no index.  Raises an error if there is no such relation, or if it
 * is another session's.  Takes no lock.
 */
extern Oid table_of_argument(Oid index);

#endif
