/*
 * Reads the entries that a table calls for.  Only a build needs that, and an index of format 1 when
 * it gets its log.
 */
#ifndef PMACCEL_TABLE_ENTRIES_H
#define PMACCEL_TABLE_ENTRIES_H

#include "utils/snapshot.h"

#include "am/pools/handle.h"

/* In dynamic shared memory: deals a table's blocks out to the processes of a parallel build. */
typedef struct SharedScan SharedScan;

/* Call the three in this order.  The last releases the snapshot, and only that if "scan" is NULL.
 */
extern Snapshot shared_scan_snapshot(const IndexInfo *info);
extern size_t shared_scan_size(Relation heap, Snapshot snapshot);
extern void shared_scan_begin(SharedScan *scan, Relation heap, const IndexInfo *info,
							  Snapshot snapshot);

/*
 * Shows each entry to a visitor, in the current memory context.  "info" is that of a build.  If it
 * is NULL, other transactions may be writing, and we leave out rows that their writers will yet
 * log.  With a "shared" scan, we show only the part that falls to this process.
 */
extern IndexBuildResult table_entries_visit(IndexHandle *handle, Relation heap, Relation index,
											IndexInfo *info, SharedScan *shared_scan,
											SortedVisitor visit, void *context);

#endif
