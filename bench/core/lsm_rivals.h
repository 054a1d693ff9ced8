/*
 * LevelDB and RocksDB behind one interface, for bench_wbtree.c.  Each stores an 8-byte key and an
 * 8-byte value for a record, with a Bloom filter, and without compression or a log.  Both have a
 * 64 MB memtable, take records in batches, and compact in threads of their own.
 */
#ifndef PMACCEL_BENCH_LSM_RIVALS_H
#define PMACCEL_BENCH_LSM_RIVALS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C"
{
#endif

	typedef struct Store
	{
		const char *name;
		void *(*open)(const char *path);
		void (*put)(void *store, uint64_t key, uint64_t value);

		/* Sees every record that was put before. */
		bool (*get)(void *store, uint64_t key, uint64_t *value);
		void (*close)(void *store);
	} Store;

	extern const Store leveldb_store;
	extern const Store rocksdb_store;

#ifdef __cplusplus
}
#endif

#endif
