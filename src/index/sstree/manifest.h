/*
 * The manifest: which packs there are, and where the buffer begins.
 */
#ifndef PMACCEL_SSTREE_MANIFEST_H
#define PMACCEL_SSTREE_MANIFEST_H

#include "index/sstree/chain.h"

/* A list in private memory. */
typedef struct PackList
{
	Pack *packs;
	uint32_t count;
	uint32_t capacity;
} PackList;

extern void ss_packs_add(const Pool *pool, PackList *list, const Pack *pack);
extern bool ss_packs_include(const PackList *list, const Pack *pack);
extern void ss_packs_release(const Pool *pool, PackList *list);

/* The current manifest, mapped in full.  Use the count from here, which was checked. */
typedef struct ManifestView
{
	PoolOffset offset;
	uint64_t size;
	Manifest *stored;
	uint32_t pack_count;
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

/* Is this the rest of a tree that a sweep began to rewrite in pieces, and did not finish? */
extern bool ss_pack_lacks_tree(const PoolIndex *index, const Pack *pack);

/* The largest such pack that can have a tree again, or NULL. */
extern const Pack *ss_manifest_find_treeless(const PoolIndex *index, const ManifestView *manifest);

/* A change to the manifest. */
typedef struct Revision
{
	PackList added;         /* flushed already */
	PackList dropped;       /* their records are in the added packs now, or removed */
	PoolOffset last_packed; /* as are those of the buffer up to this frozen page, unless zero */
	PoolOffset basis;       /* of all projected trees, old and new; flushed already */
	PoolOffset
		first_kept; /* unless zero, the page of a dropped pack at which an added one begins */
	uint32_t dimensions;
	bool declared;

	/*
	 * Of the new manifest's block, which is allocated last.  New packs may always borrow the pool's
	 * spare room, but under BLOCK_ADDS they are committed only if they have left it whole.
	 */
	BlockPurpose purpose;
} Revision;

/* Commits the change, and frees what it supersedes.  A failure to commit leaves the scrap. */
extern PoolStatus ss_manifest_revise(Pool *pool, const Revision *revision);

#endif
