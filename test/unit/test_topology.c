/*
 * Placement by NUMA node, on a made-up machine: this one's first CPU as a node, and the rest as
 * another.  It shows who takes which list, and nothing about memory or speed.
 */
#include <sched.h>
#include <sys/stat.h>

#include "fbrtree_model.h"
#include "index/fbrtree/list.h"
#include "pmem/topology.h"

static cpu_set_t allowed;

static void
write_list(const char *path, const char *format, int cpu)
{
	FILE *file = fopen(path, "w");

	CHECK(file != NULL && fprintf(file, format, cpu) > 0 && fclose(file) == 0);
}

/* Gives the first CPU.  The kernel's numbers for nodes may have gaps. */
static int
make_two_nodes(void)
{
	int first = 0;

	CHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	while (!CPU_ISSET(first, &allowed))
		first++;
	CHECK(mkdir("node0", 0700) == 0 && mkdir("node4", 0700) == 0);
	write_list("has_cpu", "0,%d\n", 4);
	write_list("node0/cpulist", "%d\n", first);
	write_list("node4/cpulist", "%d-1000,1002-99999\n", first + 1);
	topology_directory = ".";
	CHECK(topology_node_count() == 2);
	return first;
}

static void
move_to(int node)
{
	CHECK(sched_setaffinity(0, sizeof(allowed), &allowed) == 0);
	topology_bind(node);
}

static uint64_t
listed_on(Spatial *model, int node)
{
	Tree tree = fbr_tree_of(&model->index, TREE_FINITE);
	uint64_t count = 0;

	for (int number = node; number < LIST_COUNT; number += 2)
	{
		List list;

		CHECK_OK(&model->pool, fbr_list_load(&tree, number, &list));
		count += list.tail - list.head;
	}
	return count;
}

TEST(a_machine_that_says_nothing_has_one_node)
{
	topology_directory = "missing";
	CHECK(topology_node_count() == 1 && topology_current_node() == 0 &&
		  topology_bound_node() == TOPOLOGY_UNBOUND);
	topology_bind(3);
	CHECK(topology_bound_node() == 0);
}

TEST(a_worker_takes_the_lists_of_its_own_node)
{
	int first_cpu = make_two_nodes();
	uint64_t second_share = CPU_COUNT(&allowed) > 1 ? 200 : 0;
	Spatial *model = spatial_create((FbrShape){.dimensions = 2, .futures = true}, 300);

	move_to(0);
	CHECK(sched_getcpu() == first_cpu && topology_current_node() == 0);
	while (model->last_row < 100)
		spatial_insert(model, (double[]){1, 2});
	move_to(1);
	while (model->last_row < 100 + second_share)
		spatial_insert(model, (double[]){3, 4});
	CHECK(listed_on(model, 0) == 100 && listed_on(model, 1) == second_share);

	spatial_tidy(model);
	CHECK(listed_on(model, 0) == 100 && listed_on(model, 1) == 0);
	move_to(0);
	spatial_tidy(model);
	CHECK(listed_on(model, 0) == 0);
	spatial_verify(model);
	spatial_destroy(model);
}
