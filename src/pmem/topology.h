/*
 * The machine's NUMA nodes.  fbrtree keeps a writer's list in the memory of the writer's node, and
 * the worker that empties the list binds itself to that node.
 *
 * The nodes that have CPUs are numbered here from zero, without gaps.  Placement is a matter of
 * speed only, so none of these functions reports a failure.
 */
#ifndef PMACCEL_TOPOLOGY_H
#define PMACCEL_TOPOLOGY_H

#include <stddef.h>

/* CPUs of further nodes count as the first node's. */
#define TOPOLOGY_MAX_NODES 16

#define TOPOLOGY_UNBOUND (-1)

/* Where the kernel describes the nodes.  A test may change it before the first call below. */
extern const char *topology_directory;

/* At least one. */
extern int topology_node_count(void);

/* The node on which this thread is running now. */
extern int topology_current_node(void);

/* Keeps this thread on a node's CPUs, where there are several nodes. */
extern void topology_bind(int node);

/* What this thread last gave to topology_bind(), or TOPOLOGY_UNBOUND. */
extern int topology_bound_node(void);

/* Moves the whole pages of a range that this process has touched into a node's memory. */
extern void topology_move(void *address, size_t size, int node);

#endif
