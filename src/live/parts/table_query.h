/*
 * Queries on a live view's table: the view's own, for a read that cannot use the states, and that
 * for the rows of some groups.  They are planned like any other, and so use the table's indexes.
 */
#ifndef PMACCEL_LIVE_TABLE_QUERY_H
#define PMACCEL_LIVE_TABLE_QUERY_H

#include "tcop/dest.h"

#include "live/parts/registry.h"

/*
 * Both run as the view's owner, under the given snapshot, and check no permission on the table.
 * "conditions" have the table at SHAPE_VARNO.
 */

/*
 * Each row is a group's keys and then its aggregates.  The view's WHERE is applied, and its HAVING
 * is not.  As in any view, an aggregate that is not needed is null, and its argument cannot fail
 * the query.
 */
extern void query_groups(LiveView *view, List *conditions, const bool *needs_output,
						 Snapshot snapshot, DestReceiver *out);

/*
 * Each row has the table's layout, with nulls for the columns that the view does not read.  The
 * view's WHERE is not applied.
 */
extern void query_rows(LiveView *view, List *conditions, Snapshot snapshot, DestReceiver *out);

#endif
