/*
 * The members of cceh_ops, and the changes of structure that they call.
 */
#ifndef PMACCEL_CCEH_OPERATIONS_H
#define PMACCEL_CCEH_OPERATIONS_H

#include "index/cceh/segment.h"
#include "index/cceh/spill.h"

extern PoolStatus cceh_insert(PoolIndex *index, const IndexEntry *entry);
extern PoolStatus cceh_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus cceh_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus cceh_contains_entry(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus cceh_walk(PoolIndex *index, EntryVisitor visit, void *context);
extern PoolStatus cceh_sweep(PoolIndex *index, IndexSweep *sweep);
extern PoolStatus cceh_recover(PoolIndex *index, PoolMarks *marks);
extern PoolStatus cceh_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit,
							  void *context);

/*
 * Splits the segment, or marks it as overflowed if the directory may not double.  Does nothing if
 * the position no longer has this link.  Call with no lock held.
 */
extern PoolStatus cceh_split(Table *table, uint64_t position, SegmentLink link);

/* Merges the segment at a position with the buddy on its left, for as long as they are sparse. */
extern PoolStatus cceh_merge_leftward(Table *table, uint64_t position);

/* Takes the mark off an overflowed segment with nothing in the spill tree.  Needs its lock. */
extern PoolStatus cceh_review_overflow(Table *table, Span span, SegmentLink link);

/* Two segments merge if the result is at most so full: far from what would split it again. */
#define CCEH_MERGE_PERCENT 60

/* Marks each segment as in use, checks that its links form a span, and does the work on it. */
typedef PoolStatus (*SegmentWork)(void *context, const Table *table, Segment *segment, Span span);
extern PoolStatus cceh_mark_segments(const Table *table, PoolMarks *marks, SegmentWork work,
									 void *context);

#endif
