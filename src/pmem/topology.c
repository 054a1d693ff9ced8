/*
 * Reads the NUMA nodes from sysfs, and places threads and pages on them.  Two system calls do that,
 * which is too little to depend on libnuma for.  See topology.h.
 */
#include "pmem/topology.h"

#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *topology_directory = "/sys/devices/system/node";

static pthread_once_t topology_once = PTHREAD_ONCE_INIT;
static int node_count;
static int kernel_numbers[TOPOLOGY_MAX_NODES];
static cpu_set_t node_cpus[TOPOLOGY_MAX_NODES];
static _Thread_local int bound_node = TOPOLOGY_UNBOUND;

/* Reads a list such as "0-3,8".  The set is empty if the file cannot be read. */
static void
read_list(const char *name, cpu_set_t *set)
{
	char text[4096];
	FILE *file;
	bool has_text;

	CPU_ZERO(set);
	(void) snprintf(text, sizeof(text), "%s/%s", topology_directory, name);
	file = fopen(text, "re");
	if (file == NULL)
		return;
	has_text = fgets(text, sizeof(text), file) != NULL;
	(void) fclose(file);
	for (char *next = text; has_text && *next >= '0' && *next <= '9'; next += *next == ',')
	{
		long first = strtol(next, &next, 10);
		long last = *next == '-' ? strtol(next + 1, &next, 10) : first;

		for (long member = first; member <= last && member < CPU_SETSIZE; member++)
			CPU_SET((size_t) member, set);
	}
}

static void
read_topology(void)
{
	cpu_set_t nodes;

	read_list("has_cpu", &nodes);
	for (int node = 0; node < CPU_SETSIZE && node_count < TOPOLOGY_MAX_NODES; node++)
	{
		char name[32];

		if (!CPU_ISSET((size_t) node, &nodes))
			continue;
		(void) snprintf(name, sizeof(name), "node%d/cpulist", node);
		read_list(name, &node_cpus[node_count]);
		kernel_numbers[node_count++] = node;
	}
	if (node_count == 0)
		node_count = 1;
}

int
topology_node_count(void)
{
	pthread_once(&topology_once, read_topology);
	return node_count;
}

int
topology_current_node(void)
{
	int cpu = topology_node_count() > 1 ? sched_getcpu() : -1;

	for (int node = 1; node < node_count && cpu >= 0; node++)
		if (CPU_ISSET((size_t) cpu, &node_cpus[node]))
			return node;
	return 0;
}

void
topology_bind(int node)
{
	cpu_set_t allowed;

	bound_node = node % topology_node_count();
	if (node_count == 1 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		return;

	/* An administrator's own choice of CPUs stands.  The kernel refuses an empty set. */
	CPU_AND(&allowed, &allowed, &node_cpus[bound_node]);
	(void) sched_setaffinity(0, sizeof(allowed), &allowed);
}

int
topology_bound_node(void)
{
	return bound_node;
}

/* A policy set by mbind() does not apply to the shared pages of a file, so they are moved. */
void
topology_move(void *address, size_t size, int node)
{
	uintptr_t page_size = (uintptr_t) sysconf(_SC_PAGESIZE);
	uintptr_t end = (uintptr_t) address + size;

	if (topology_node_count() == 1)
		return;
	for (uintptr_t page = ((uintptr_t) address + page_size - 1) & -page_size;
		 page + page_size <= end; page += page_size)
	{
		int outcome;

		(void) syscall(SYS_move_pages, 0, 1UL, &page, &kernel_numbers[node], &outcome,
					   MPOL_MF_MOVE);
	}
}
