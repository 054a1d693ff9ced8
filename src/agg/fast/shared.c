/*
 * Runs the fast grouper in STAGE_SHARED, in which all processes of a parallel plan group their own
 * rows and then divide the groups among them.  node.c calls this to set up the shared memory, and
 * input.c and output.c call it to do the work.
 *
 * The phases of one barrier are:
 *
 *	0. Each process reads its share of the child's rows, and exports its Sides.
 *	1. Each drains ranges of all the Sides into its own Store of groups, and exports that.
 *	2. Each imports ranges of all the groups, and returns them.
 *
 * Without Sides, the first two are one phase.  A process that starts late joins the phase that has
 * been reached.  Nobody returns a tuple while attached to the barrier, so no process can wait there
 * for one that is waiting for the leader to empty its queue.
 */
#include "postgres.h"

#include "storage/barrier.h"
#include "utils/wait_event.h"

#include "agg/fast/fast.h"

/* The exchanges follow this: first that of the groups, and then one for each Side. */
struct SharedGrouper
{
	Barrier barrier;
	SharedFileSet files;
	dsm_handle segment;
	int processes;
	size_t store_memory; /* the leader's limit for each Store */
};

static SharedExchange *
exchange_at(SharedGrouper *shared, int number)
{
	return (SharedExchange *) ((char *) shared + MAXALIGN(sizeof(SharedGrouper)) +
							   number * exchange_size(shared->processes));
}

static int
last_phase(const FastGrouper *fast)
{
	return fast->sides != NIL ? 2 : 1;
}

/* The Gather sets this only while it is running its plan. */
static dsa_area *
query_area(const FastGrouper *fast)
{
	return fast->node->ss.ps.state->es_query_dsa;
}

size_t
fast_shared_size(const FastGrouper *fast, int workers)
{
	return MAXALIGN(sizeof(SharedGrouper)) +
		   (1 + list_length(fast->sides)) * exchange_size(workers + 1);
}

static void
link_exchanges(FastGrouper *fast, SharedGrouper *shared)
{
	fast->shared = shared;
	for (int i = 0; i <= list_length(fast->sides); i++)
	{
		Exchange *exchange =
			i == 0 ? &fast->exchange : &((Side *) list_nth(fast->sides, i - 1))->exchange;

		exchange->shared = exchange_at(shared, i);
		exchange->file_set = &shared->files;
		exchange->number = i;
		exchange->memory = fast->node->ss.ps.state->es_query_cxt;
	}
}

void
fast_create_shared(FastGrouper *fast, void *memory, ParallelContext *parallel)
{
	SharedGrouper *shared = memory;

	/* Without a segment there will be no workers, and the leader does all the work itself. */
	if (parallel->seg == NULL)
		return;
	BarrierInit(&shared->barrier, 0);
	SharedFileSetInit(&shared->files, parallel->seg);
	shared->segment = dsm_segment_handle(parallel->seg);
	shared->processes = parallel->nworkers + 1;
	for (int i = 0; i <= list_length(fast->sides); i++)
		exchange_create(exchange_at(shared, i), shared->processes);
	shared->store_memory = fast->groups.shape.memory_limit;
	link_exchanges(fast, shared);
	fast->first_launch = parallel;
}

/*
 * The limit decides the size of the pieces and the number of ranges, on which all must agree.  But
 * work_mem may have changed since the leader set up its node, as by a reload after a client's Bind.
 */
void
fast_attach_shared(FastGrouper *fast, void *memory)
{
	SharedGrouper *shared = memory;
	ListCell *cell;

	fast->groups.shape.memory_limit = shared->store_memory;
	foreach(cell, fast->sides)
		((Side *) lfirst(cell))->store.shape.memory_limit = shared->store_memory;
	SharedFileSetAttach(&shared->files, dsm_find_mapping(shared->segment));
	link_exchanges(fast, shared);
}

/* The exported groups outlast the workers, so another scan of the same input only reads them. */
void
fast_restart_shared(FastGrouper *fast, bool has_same_input)
{
	SharedGrouper *shared = fast->shared;

	if (shared == NULL)
		return;
	fast->first_launch = NULL;
	exchange_leave(&fast->exchange);
	if (has_same_input && BarrierPhase(&shared->barrier) >= last_phase(fast))
	{
		exchange_rewind(exchange_at(shared, 0));
		return;
	}
	for (int i = 0; i <= list_length(fast->sides); i++)
		exchange_clear(exchange_at(shared, i), query_area(fast));
	SharedFileSetDeleteAll(&shared->files);
	BarrierInit(&shared->barrier, 0);
}

void
fast_leave_shared(FastGrouper *fast)
{
	exchange_leave(&fast->exchange);
	fast->shared = NULL;
}

/*
 * An export takes a segment of shared memory, however small it is.  A leader that got no workers
 * does without, so that a busy server needs such segments for no more queries than it has workers.
 * After a rescan it does export, since further rescans can then use that.
 */
bool
fast_shares_work(const FastGrouper *fast)
{
	return fast->shared != NULL &&
		   (fast->first_launch == NULL || fast->first_launch->nworkers_launched > 0);
}

void
fast_fill_shared(FastGrouper *fast)
{
	Barrier *barrier = &fast->shared->barrier;
	dsa_area *area = query_area(fast);
	int phase = BarrierAttach(barrier);
	ListCell *cell;

	if (phase == 0)
		fast_read_child(fast);
	if (phase == 0 && fast->sides != NIL)
	{
		foreach(cell, fast->sides)
			exchange_export(&((Side *) lfirst(cell))->exchange, &((Side *) lfirst(cell))->store,
							area);
		BarrierArriveAndWait(barrier, PG_WAIT_EXTENSION);
	}
	if (phase < last_phase(fast))
	{
		foreach(cell, fast->sides)
		{
			Side *side = lfirst(cell);

			while (exchange_import(&side->exchange, &side->store, area))
				side_drain(fast, side);
			side_finish(fast, side);
		}
		exchange_export(&fast->exchange, &fast->groups, area);
		BarrierArriveAndWait(barrier, PG_WAIT_EXTENSION);
	}
	BarrierDetach(barrier);
}

bool
fast_import_groups(FastGrouper *fast)
{
	return exchange_import(&fast->exchange, &fast->groups, query_area(fast));
}
