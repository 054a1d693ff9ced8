/*
 * Gives the file of a mostly empty sstree back to the file system, at the end of VACUUM.
 */
#ifndef PMACCEL_SSTREE_SHRINK_H
#define PMACCEL_SSTREE_SHRINK_H

#include "access/genam.h"

/* sstree's amvacuumcleanup. */
extern IndexBulkDeleteResult *sstree_vacuum_cleanup(IndexVacuumInfo *info,
													IndexBulkDeleteResult *stats);

#endif
