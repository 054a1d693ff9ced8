/*
 * Lets a statement that adds many rows put their entries off, and add them many at a time.  Their
 * waits for memory then overlap, and they share an epoch.  adapter_insert() keeps one *backlog* for
 * each index.
 *
 * A backlog is private to its backend, and its entries are in neither the pool nor the log.  To all
 * other processes it is as if the executor had not yet called aminsert, which is safe as follows.
 *
 * - No other transaction can see the rows.  Those that look at uncommitted rows are checks of
 * unique and exclusion constraints, and SERIALIZABLE's of predicate locks.  So such indexes and
 * such transactions get no backlog.
 * - VACUUM cannot free the rows' TIDs while the statement runs, unless an insertion is speculative.
 *   So a statement that has, or may have, an ON CONFLICT clause gets no backlog.
 * - This backend's own triggers and functions can see the rows.  So handle_begin_read() *settles*
 *   the index's backlog, and any parallel query or utility command first settles them all.
 * - A backlog ends with its statement: settled if that returns, and discarded if it fails.  So it
 *   never meets a commit, a prepare or the release of the statement's savepoint.
 */
#ifndef PMACCEL_BACKLOG_H
#define PMACCEL_BACKLOG_H

#include "am/pools/handle.h"

typedef struct Backlog Backlog;

/* Adds entries to the pool and the log, or raises an error. */
typedef void (*BacklogSink)(void *context, Relation index, const IndexEntry *entries, uint32 count);

/* Installs the hooks that tell us which statement is running. */
extern void backlog_init(void);

/* Returns NULL if the index or the running statement allows none.  It lies in info->ii_Context. */
extern Backlog *backlog_begin(Relation index, const IndexInfo *info, BacklogSink sink,
							  void *context);

/* Copies the entry.  Returns false if the caller must add it at once instead. */
extern bool backlog_add(Backlog *backlog, Relation index, const IndexEntry *entry);

#endif
