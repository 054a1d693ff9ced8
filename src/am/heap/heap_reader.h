/*
 * Reads a table as an index should hold it, while other transactions write to it.
 *
 * table_index_build_scan() cannot do that: without a lock that keeps writers out, it misses rows
 * that are HOT-updated under it.  This reader judges each whole HOT chain under one buffer lock.
 */
#ifndef PMACCEL_HEAP_READER_H
#define PMACCEL_HEAP_READER_H

#include "am/pools/handle.h"

/* What an index entry that names a line pointer would lead to. */
typedef enum RowState
{
	ROW_ABSENT,   /* no row starts here, and one may come to */
	ROW_DEAD,     /* invisible to all; VACUUM will sweep the index before the place is reused */
	ROW_DELETED,  /* for good, but perhaps still visible */
	ROW_LEAVING,  /* being deleted */
	ROW_ARRIVING, /* being inserted */
	ROW_LIVE
} RowState;

typedef struct HeapReader HeapReader;

/* Does the index hold just columns, and every row? */
static inline bool
index_is_plain(const IndexInfo *info)
{
	return info->ii_Expressions == NIL && info->ii_Predicate == NIL;
}

/*
 * The reader evaluates the index's expressions, so call it from a build or within run_as_owner().
 *
 * The table of an existing index may hold rows that cannot be indexed: one whose writer is about to
 * find that out, or one that was deleted before a concurrent build.  No scan of the index can see
 * them, so a reader that is not for a new index leaves them out.
 */
extern HeapReader *heap_reader_begin(IndexHandle *handle, Relation heap, Relation index,
									 bool is_for_new_index);
extern void heap_reader_end(HeapReader *reader);

/* As of heap_reader_begin(). */
extern BlockNumber heap_reader_blocks(const HeapReader *reader);

/* Moves to a block, and returns its last line pointer.  A block past the end has none. */
extern OffsetNumber heap_reader_load(HeapReader *reader, BlockNumber block);

extern RowState heap_reader_state(const HeapReader *reader, OffsetNumber offset);

/* Is a session still at work on the transaction that inserts this row, and so its entries? */
extern bool heap_reader_writer_is_running(const HeapReader *reader, OffsetNumber offset);

/*
 * The entry for a row that is neither absent nor dead, valid until the next call.  Returns false if
 * the index leaves the row out.
 */
extern bool heap_reader_entry(HeapReader *reader, OffsetNumber offset, IndexEntry *entry);

/* Did a chain have an older member that may still be visible?  Its key may be another. */
extern bool heap_reader_passed_versions(const HeapReader *reader);

#endif
