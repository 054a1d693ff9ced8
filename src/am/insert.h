/*
 * Adding a row to an index.  The executor calls adapter_insert(), and unique.c the rest.
 */
#ifndef PMACCEL_INSERT_H
#define PMACCEL_INSERT_H

#include "am/log/batch.h"
#include "am/pools/handle.h"

/* One row on its way into an index. */
typedef struct Insertion
{
	IndexHandle *handle;
	Relation index;
	Relation heap;
	Datum *values;
	bool *isnull;
	IndexEntry entry;
	LogWriter *writer;
} Insertion;

/* aminsert */
extern bool adapter_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid,
						   Relation heap, IndexUniqueCheck check, bool unchanged, IndexInfo *info);

/* Adds the entry to the pool and the log.  Call between handle_begin_read() and handle_end(). */
extern PoolStatus insertion_apply(Insertion *insertion);

/* Raises a serialization failure if the new key calls for one.  Call it outside any epoch. */
extern void insertion_check_predicate_locks(const Insertion *insertion);

/* insertion_apply() in an epoch of its own.  It needs no ready pool, and raises any failure. */
extern void insertion_run(Insertion *insertion);

#endif
