/*
 * Gives a log its base: for a build, for an index of format 1, and in a compaction.  Writers go on
 * appending to the tail meanwhile.  Only one process at a time may write a log's base, and no
 * VACUUM may run beside it, since deletes name entries by their number in the base.
 */
#ifndef PMACCEL_LOG_BASE_H
#define PMACCEL_LOG_BASE_H

#include "am/log/append.h"
#include "am/sort/sorter.h"

/* Begins a draft, in place of any that was left unfinished.  Fill it by base_add(). */
extern BulkAppend base_begin(Relation index);

/* A SortedVisitor, whose context is that BulkAppend.  Entries come in the method's order, if any.
 */
extern void base_add(void *draft, const IndexEntry *entry, bool alive);

/* After bulk_end(): makes the draft the base of a log that has none. */
extern void base_publish(Relation index);

/* Rewrites the live entries as a new base, if enough are deleted and the disk has room. */
extern void log_compact_if_due(Relation index, const SortOrder *order);

#endif
