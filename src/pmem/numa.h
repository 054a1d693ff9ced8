/*
 * The machine's NUMA nodes.  Those that have CPUs are numbered here from zero, without gaps.
 * Placement is a matter of speed only, so nothing here fails: it does what it can.
 */
#ifndef PMACCEL_NUMA_H
#define PMACCEL_NUMA_H

#include <stddef.h>

/* CPUs of further nodes count as the first node's. */
#define NUMA_MAX_NODES 16

#define NUMA_UNBOUND (-1)

/* Where the kernel describes the nodes.  A test may change it before the first call below. */
extern const char *numa_directory;

/* At least one. */
extern int numa_node_count(void);

/* The node on which this thread is running now. */
extern int numa_current_node(void);

/* Keeps this thread on a node's CPUs, where there are several nodes. */
extern void numa_bind(int node);

/* What this thread last gave to numa_bind(), or NUMA_UNBOUND. */
extern int numa_bound_node(void);

/* Moves the whole pages of a range that this process has touched into a node's memory. */
extern void numa_move(void *address, size_t size, int node);

#endif
