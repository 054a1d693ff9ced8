/*
 * Google's sparse hash table, from a key to a count and a sum: the peer in the CBT's paper.
 */
#ifndef PMACCEL_BENCH_SPARSE_TABLE_H
#define PMACCEL_BENCH_SPARSE_TABLE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C"
{
#endif

	typedef struct SparseTable SparseTable;
	typedef void (*GroupVisitor)(void *context, uint64_t key, uint64_t count, uint64_t sum);

	extern SparseTable *sparse_table_create(void);
	extern void sparse_table_add(SparseTable *table, uint64_t key, uint64_t value);

	/* Visits every group, and frees the table. */
	extern void sparse_table_finish(SparseTable *table, GroupVisitor visit, void *context);

#ifdef __cplusplus
}
#endif

#endif
