/*
 * The manifest: which runs there are, and where the buffer begins.
 */
#ifndef PMACCEL_SSTREE_MANIFEST_H
#define PMACCEL_SSTREE_MANIFEST_H

#include "index/sstree/chain.h"

/* A list in private memory. */
typedef struct RunList
{
	Run *runs;
	uint32_t count;
	uint32_t capacity;
} RunList;

extern void ss_runs_add(const Pool *pool, RunList *list, const Run *run);
extern bool ss_runs_include(const RunList *list, const Run *run);
extern void ss_runs_release(const Pool *pool, RunList *list);

/* The current manifest, mapped in full.  Use the count from here, which was checked. */
typedef struct ManifestView
{
	PoolOffset offset;
	uint64_t size;
	Manifest *stored;
	uint32_t run_count;
} ManifestView;

extern PoolStatus ss_manifest_read(Pool *pool, ManifestView *view);

/* The same, for all but searches and inserts: it also tests the checksum. */
extern PoolStatus ss_manifest_read_checked(Pool *pool, ManifestView *view);

static inline ChainCursor
buffer_cursor(Pool *pool, const ManifestView *view)
{
	return chain_cursor(pool, atomic_load(&view->stored->buffer));
}

/* How many dimensions a new vector must have, or zero for any. */
extern PoolStatus ss_manifest_dimensions(PoolIndex *index, const ManifestView *view,
										 uint32_t *dimensions);

/* A change to the manifest. */
typedef struct Revision
{
	RunList added;          /* flushed already */
	RunList dropped;        /* their records are in the added runs now, or removed */
	PoolOffset last_packed; /* as are those of the buffer up to this sealed page, unless zero */
	PoolOffset basis;       /* of all projected trees, old and new; flushed already */
	uint32_t dimensions;
	bool declared;
} Revision;

/* Commits the change, and frees what it supersedes.  A failure to commit leaves the scrap. */
extern PoolStatus ss_manifest_revise(Pool *pool, const Revision *revision);

#endif
