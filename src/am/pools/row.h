/*
 * Converts between a heap TID and the RowId under which the structures of src/index store it.
 */
#ifndef PMACCEL_ROW_H
#define PMACCEL_ROW_H

#include "access/htup_details.h"

#include "index/index_ops.h"

/* The heap's line pointers need 11 bits at the largest block size. */
#define ROW_OFFSET_BITS (ROW_BITS - 32)

static inline RowId
row_from_tid(const ItemPointerData *tid)
{
	return (RowId) ItemPointerGetBlockNumberNoCheck(tid) << ROW_OFFSET_BITS |
		   ItemPointerGetOffsetNumberNoCheck(tid);
}

static inline BlockNumber
row_block(RowId row)
{
	return (BlockNumber) (row >> ROW_OFFSET_BITS);
}

static inline OffsetNumber
row_offset(RowId row)
{
	return (OffsetNumber) (row & ((1U << ROW_OFFSET_BITS) - 1));
}

/*
 * Could this be a row at all?  A scan checks each before it hands it on, because the heap takes
 * block number InvalidBlockNumber as an order to extend the table.
 */
static inline bool
row_is_possible(RowId row)
{
	return row < (RowId) InvalidBlockNumber << ROW_OFFSET_BITS &&
		   (OffsetNumber) (row_offset(row) - 1) < MaxHeapTuplesPerPage;
}

static inline void
row_to_tid(RowId row, ItemPointer tid)
{
	ItemPointerSet(tid, row_block(row), row_offset(row));
}

#endif
