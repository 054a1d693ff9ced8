/*
 * The leader's side of a BuildCrew, whose helpers are the parallel workers; see index/build_crew.h.
 */
#include "postgres.h"

#include "am/parallel/leader.h"

/* The receiver makes a copy of a message that wraps around its queue, so keep them small. */
#define PIECE_SIZE ((size_t) 32 << 10)

/* From the last worker down, since the first may have chunks to log. */
static int
hire(BuildCrew *crew, size_t size, size_t more)
{
	ParallelBuild *build = (ParallelBuild *) crew;

	Assert(size > 0);
	for (int i = build->helper_count; i-- > 0;)
	{
		Helper *helper = &build->helpers[i];
		size_t growth = size - Min(size, helper->room);

		if (helper->is_hired || build->memory_in_use + growth + more > crew->memory)
			continue;
		helper->is_hired = true;
		helper->room += growth;
		helper->more = more;
		helper->unsent = size;
		build->memory_in_use += growth + more;
		leader_check(send_with_trailer(helper->to, NULL, (Trailer){ORDER_JOB, size}, true));
		return i;
	}
	return NO_HELPER;
}

static void
send_part(BuildCrew *crew, int number, const void *bytes, size_t size)
{
	Helper *helper = &((ParallelBuild *) crew)->helpers[number];

	if (size > helper->unsent)
		elog(ERROR, "a job of a parallel build is longer than was announced");
	for (size_t done = 0; done < size; done += PIECE_SIZE)
	{
		size_t piece = Min(size - done, PIECE_SIZE);

		helper->unsent -= piece;
		leader_check(shm_mq_send(helper->to, piece, (const char *) bytes + done, false,
								 helper->unsent == 0));
	}
}

static bool
collect(BuildCrew *crew, int number, void *answer, size_t size, bool waits)
{
	ParallelBuild *build = (ParallelBuild *) crew;
	Helper *helper = &build->helpers[number];
	void *message;
	Size length;

	if (helper->unsent > 0)
		elog(ERROR, "a job of a parallel build is shorter than was announced");
	if (!leader_check(shm_mq_receive(helper->from, &length, &message, !waits)))
		return false;
	if (length != size)
		elog(ERROR, "a parallel worker's answer has %zu bytes, not %zu", length, size);
	memcpy(answer, message, size);
	build->memory_in_use -= helper->more;
	helper->is_hired = false;
	return true;
}

void
crew_begin(ParallelBuild *build, size_t memory)
{
	build->crew =
		(BuildCrew){.memory = memory, .hire = hire, .send = send_part, .collect = collect};
}
