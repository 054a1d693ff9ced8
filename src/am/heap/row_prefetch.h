/*
 * Asks the CPU for the parts of a buffer that fetching a row will read.  heap_lookahead.c and
 * heap_fetcher.c call these.  They must be inlined: GCC drops a call of a function that does
 * nothing but prefetch.
 */
#ifndef PMACCEL_ROW_PREFETCH_H
#define PMACCEL_ROW_PREFETCH_H

#include "storage/buf_internals.h"
#include "storage/bufmgr.h"

#include "am/pools/row.h"

/* Returns the page. */
static pg_attribute_always_inline const char *
prefetch_page_of_row(Buffer buffer, RowId row)
{
	Page page = BufferGetPage(buffer);

	if (!BufferIsLocal(buffer))
		__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	__builtin_prefetch(page);
	__builtin_prefetch(PageGetItemId(page, row_offset(row)));
	return page;
}

/* The page is not pinned and may be another by now, which only wastes the prefetch. */
static pg_attribute_always_inline void
prefetch_tuple_of_row(const char *page, RowId row)
{
	ItemIdData item = *PageGetItemId((Page) page, row_offset(row));
	const char *tuple = page + ItemIdGetOffset(&item) % BLCKSZ;

	__builtin_prefetch(tuple);
	__builtin_prefetch(tuple + Min(ItemIdGetLength(&item), CACHE_LINE + 1) - 1);
}

#endif
