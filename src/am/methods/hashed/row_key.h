/*
 * Reads a row's key from the table, where an entry has only its hash.  Scans, builds and the
 * check for duplicates use it.
 */
#ifndef PMACCEL_HASHED_ROW_KEY_H
#define PMACCEL_HASHED_ROW_KEY_H

#include "utils/snapshot.h"

#include "am/methods/hashed/fields.h"
#include "am/pools/method.h"

typedef struct RowKey
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
} RowKey;

/*
 * A copy of the version of a row that the snapshot sees, or NULL.  Unless "is_dead" is NULL, it is
 * set if no transaction can see any version.
 */
extern HeapTuple row_key_fetch(Relation heap, RowId row, Snapshot snapshot, bool *is_dead);

/*
 * These two may run any function of a user's, so call them outside epochs and locks.  The values
 * are made in the current memory context.
 */
extern void row_key_form(Relation heap, Relation index, HeapTuple tuple, RowKey *key);

/* Here NULL equals NULL. */
extern bool row_key_equals(const FieldLayout *layout, const RowKey *key, const Datum *values,
						   const bool *isnull);

#endif
