/*
 * The directory of pool files: their names, the lock on it, and their removal.
 */
#ifndef PMACCEL_POOL_DIRECTORY_H
#define PMACCEL_POOL_DIRECTORY_H

#include "common/compat.h"
#include "pmem/header.h"

/* A pool is named after its index's storage, since that can outlive the index's OID. */
typedef struct PoolName
{
	Oid tablespace;
	Oid database;
	Oid file;
	uint32 temporary; /* whose storage is numbered apart; as wide as the rest, to leave no gap */
} PoolName;

static inline PoolName
pool_name_of(RelFileLocator locator, bool temporary)
{
	return (PoolName){locator.spcOid, locator.dbOid, locator.relNumber, temporary};
}

extern uint32 pool_name_tag(const PoolName *name);

/* These fill MAXPGPATH bytes.  A draft is a pool that is being built. */
extern void pool_file_path(const PoolName *name, char *path);
extern void pool_draft_path(const PoolName *name, char *path);

/* In the postmaster: makes and locks the directory.  Refuses one that another server holds. */
extern void pool_directory_claim(uint64 random);

/* In the postmaster: removes the pools that release 1.0 left in its default directory. */
extern void pool_directory_remove_former(void);

/* Raises an error if the directory cannot be used. */
extern void pool_directory_require(void);

/* Like pool_directory_require(), but only says so. */
extern bool pool_directory_is_usable(void);

/* Sees each pool, and each draft with a NULL name.  Other files are left alone. */
typedef void (*PoolFileVisitor)(const PoolName *name, const char *path, void *context);
extern void pool_directory_list(PoolFileVisitor visit, void *context);

extern void pool_directory_sync(void);

/* Copies the header out of a file, and says whether it is sound.  It may be changing. */
extern bool pool_file_peek(const char *path, PoolHeader *header);

/* A copy may be sparse, and touching a hole on a full disk is a SIGBUS.  Nobody may be writing. */
extern bool pool_file_fill_holes(const char *path);

/* Gives a finished draft its name.  The index's metapage must exist. */
extern void pool_file_publish(const PoolName *name, const char *draft);

/* These say whether they removed a file.  They raise no error, but can be cancelled. */
extern bool pool_file_remove(const PoolName *name);
extern bool pool_file_remove_if_orphaned(const PoolName *name);

#endif
