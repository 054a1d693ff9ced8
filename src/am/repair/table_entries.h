/*
 * Reads the entries that a table calls for.  Only a build needs that, and an index of format 1 when
 * it gets its log.
 */
#ifndef PMACCEL_TABLE_ENTRIES_H
#define PMACCEL_TABLE_ENTRIES_H

#include "am/pools/handle.h"

/*
 * Shows each entry to a visitor, in the current memory context.  "info" is that of a build.  If it
 * is NULL, other transactions may be writing, and we leave out rows that their writers will yet
 * log.
 */
extern IndexBuildResult table_entries_visit(IndexHandle *handle, Relation heap, Relation index,
											IndexInfo *info, SortedVisitor visit, void *context);

#endif
