/*
 * VACUUM's calls on an index.
 */
#ifndef PMACCEL_VACUUM_H
#define PMACCEL_VACUUM_H

#include "access/amapi.h"

extern IndexBulkDeleteResult *adapter_bulk_delete(IndexVacuumInfo *info,
												  IndexBulkDeleteResult *stats,
												  IndexBulkDeleteCallback is_dead, void *dead_rows);
extern IndexBulkDeleteResult *adapter_vacuum_cleanup(IndexVacuumInfo *info,
													 IndexBulkDeleteResult *stats);

#endif
