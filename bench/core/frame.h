/*
 * What the benchmarks of the core share.  They use the unit tests' runner and hosts: each runs in a
 * process and a directory of its own, and fails if a CHECK does.
 */
#ifndef PMACCEL_BENCH_FRAME_H
#define PMACCEL_BENCH_FRAME_H

#include "support.h"

#define BENCHMARK(name) TEST(name)

/* The number of rows given on the command line, or else this one. */
extern uint64_t bench_rows(uint64_t usual);

/* A monotonic clock, in seconds. */
extern double bench_now(void);

/*
 * Prints one line of results: what was measured, and then the figure as printf would.
 * bench/page/sections.py picks lines by the first of these.
 */
extern void bench_report(const char *what, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Inserts an entry that the index lacks, in an epoch of its own. */
extern void bench_insert(const IndexOps *ops, PoolIndex *index, const IndexEntry *entry);

/* For qsort. */
extern int bench_compare_doubles(const void *a, const void *b);

/* Flushes nothing, and counts what it was asked for.  Set Pool.flusher to its first member. */
typedef struct FlushCounter
{
	Flusher flusher;
	uint64_t lines;
	uint64_t fences;
} FlushCounter;

extern FlushCounter bench_flush_counter(void);

#endif
