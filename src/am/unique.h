/*
 * Uniqueness, for any method that can list the rows of a key.
 */
#ifndef PMACCEL_UNIQUE_H
#define PMACCEL_UNIQUE_H

#include "utils/snapshot.h"

#include "am/insert.h"

typedef struct UniqueSearch
{
	const Insertion *insertion;
	SnapshotData dirty; /* after a conflict, says whom to wait for */
	bool has_conflict;
	RowId conflict;
	bool has_doubts;    /* see UniqueKeys.settle_doubts */
	void *method_state; /* NULL at first; kept when the search is repeated */
} UniqueSearch;

typedef struct UniqueKeys
{
	/* Equal keys must give equal hashes. */
	uint64 (*hash)(const Insertion *insertion);

	/*
	 * Calls unique_examine_row() for the entries whose keys equal the insertion's, until there is
	 * a conflict.  Runs in an epoch and under an LWLock, so interrupts are held.
	 */
	PoolStatus (*find_conflict)(UniqueSearch *search);

	/*
	 * Optional, for entries that do not hold their keys.  Runs with no lock or epoch held after
	 * find_conflict() has set has_doubts, and then the search is repeated.
	 */
	void (*settle_doubts)(UniqueSearch *search);
} UniqueKeys;

/* Checks the key and inserts the entry, as "check" says.  Returns aminsert's result. */
extern bool unique_insert(Insertion *insertion, IndexUniqueCheck check);

/*
 * For a row that is already in the index: returns another live row whose key is a duplicate of its
 * own, or zero.  Writes nothing to the pool.  The caller's lock on the table must keep writers out.
 */
extern RowId unique_find_duplicate(const Insertion *indexed);

/* Sets has_conflict if this row, whose key is equal, is another one and may be alive. */
extern PoolStatus unique_examine_row(UniqueSearch *search, RowId row);

/* For a build that is to check uniqueness: warns of what the server allows to btree alone. */
extern void unique_warn_of_limits(Relation index, const IndexInfo *info);

/* For a build that found two live rows with this key: raises the error, unless NULLs exempt it. */
extern void unique_refuse_build(Relation index, Datum *values, bool *isnull);

#endif
