/*
 * The directory of pool files: their names, the lock on it, and their removal.
 */
#ifndef PMACCEL_POOL_DIRECTORY_H
#define PMACCEL_POOL_DIRECTORY_H

#include "utils/rel.h"

/* A pool is named after its index's storage, since that can outlive the index's OID. */
typedef struct PoolName
{
	Oid tablespace;
	Oid database;
	Oid file;
	bool temporary;
} PoolName;

#endif
