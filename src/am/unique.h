/*
 * Enforces uniqueness for any method that can find the entries of a key.  The method supplies a
 * UniqueKeys.  insert.c calls unique_insert(), check_unique.c calls unique_find_duplicate(), and
 * builds call the last function.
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
	 * Calls unique_examine_row() for the entries whose keys equal the insertion's, until there is a
	 * conflict.  It runs in an epoch.  For an insert it also runs under the key's LWLock, where a
	 * cancel request cannot stop it.
	 */
	PoolStatus (*find_conflict)(UniqueSearch *search);

	/*
	 * Optional, for a method whose entries do not hold their keys.  Its find_conflict() sets
	 * has_doubts for rows that it can compare only by running user code.  This then compares them,
	 * with no lock or epoch held, and the search is repeated.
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

/*
 * For find_conflict(), if it has itself found an entry's row dead to everyone.  Or else each insert
 * of a key would fetch all its earlier rows.
 */
extern PoolStatus unique_drop_dead(const UniqueSearch *search, const IndexEntry *entry);

/* For a build that found two live rows with this key: raises the error, unless NULLs exempt it. */
extern void unique_refuse_build(Relation index, Datum *values, bool *isnull);

#endif
