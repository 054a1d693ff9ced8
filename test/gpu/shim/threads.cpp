/*
 * Runs a grid.  Blocks take turns, and a block's threads are coroutines.  Each runs alone until it
 * must wait, in an order that changes at every barrier: so nothing can rely on warps in lockstep.
 */
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "simt.h"

namespace simt
{

char *thread_stack;

namespace
{

constexpr unsigned WARP_SIZE = 32;

enum class State
{
	AT_SHUFFLE,
	AT_BARRIER,
	ENDED
};

/* For the compiler's own setjmp, which makes no system call. */
using Context = void *[5];

struct Thread
{
	Context context;
	char *stack;
	State state;
	Site site;
	unsigned long long value; /* given to a barrier or a shuffle, and then its result */
	unsigned partner;
};

Thread threads[MAX_THREADS];
Context scheduler;
const Launch *running;
unsigned current_block;
unsigned current_thread;

__attribute__((noipa, noreturn)) void
resume(Context context)
{
	__builtin_longjmp(context, 1);
}

__attribute__((noipa)) void
switch_context(Context from, Context to)
{
	if (__builtin_setjmp(from) == 0)
		resume(to);
}

unsigned long long
wait(State state, Site site, unsigned long long value)
{
	Thread &self = threads[current_thread];

	self.state = state;
	self.site = site;
	self.value = value;
	switch_context(self.context, scheduler);
	return self.value;
}

void
thread_main()
{
	for (;;)
	{
		wait(State::ENDED, {"the kernel's end", 0}, 0);
		running->run_thread(*running);
	}
}

__attribute__((noipa)) void
create_thread(Thread &thread)
{
	static ucontext_t start;

	/* The odd offsets keep the stacks' tops in different sets of the cache. */
	thread.stack = static_cast<char *>(malloc(STACK_BYTES));
	if (thread.stack == nullptr || getcontext(&start) != 0)
		fault("could not create a thread");
	start.uc_stack = {thread.stack, 0, STACK_BYTES - 192 * current_thread};
	makecontext(&start, thread_main, 0);
	if (__builtin_setjmp(scheduler) == 0)
		setcontext(&start);
}

/* Visits the numbers below a count in an order that differs from call to call. */
class Shuffled
{
  public:
	explicit Shuffled(unsigned count) : count(count)
	{
		static uint64_t seed;

		seed = seed * 6364136223846793005U + 1442695040888963407U;
		first = (seed >> 40) % count;
		step = STEPS[(seed >> 32) % (sizeof(STEPS) / sizeof(STEPS[0]))];
	}

	unsigned operator[](unsigned i) const
	{
		return (first + i * step) % count;
	}

  private:
	/* Primes beyond any count, and so each a generator. */
	static constexpr uint64_t STEPS[] = {1, 2147483647, 2147483629, 2147483587, 2147483579};

	uint64_t count;
	uint64_t first;
	uint64_t step;
};

void
require_together(unsigned first, unsigned count, const char *what)
{
	const Thread &a = threads[first];

	for (unsigned i = first + 1; i < first + count; i++)
	{
		const Thread &b = threads[i];

		if (a.state != b.state || a.site.line != b.site.line ||
			(a.site.file != b.site.file && strcmp(a.site.file, b.site.file) != 0))
			fault("divergent %s: thread %u is at %s:%d, and thread %u at %s:%d", what, first,
				  a.site.file, a.site.line, i, b.site.file, b.site.line);
	}
}

/* Returns false, and changes nothing, once no thread of the warp waits at a shuffle. */
bool
complete_shuffle(unsigned first)
{
	unsigned long long values[WARP_SIZE];
	bool any_waits = false;

	for (unsigned lane = 0; lane < WARP_SIZE; lane++)
	{
		any_waits |= threads[first + lane].state == State::AT_SHUFFLE;
		values[lane] = threads[first + lane].value;
	}
	if (!any_waits)
		return false;
	require_together(first, WARP_SIZE, "shuffle");
	for (unsigned lane = 0; lane < WARP_SIZE; lane++)
		threads[first + lane].value = values[threads[first + lane].partner];
	return true;
}

/* Until each of its threads is at a barrier or has ended. */
void
run_warp(unsigned first)
{
	do
	{
		Shuffled lanes(WARP_SIZE);

		for (unsigned i = 0; i < WARP_SIZE; i++)
		{
			current_thread = first + lanes[i];
			thread_stack = threads[current_thread].stack;
			switch_context(scheduler, threads[current_thread].context);
		}
		thread_stack = nullptr;
	} while (complete_shuffle(first));
}

void
run_block(unsigned thread_count)
{
	for (;;)
	{
		Shuffled warps(thread_count / WARP_SIZE);
		unsigned votes = 0;

		for (unsigned i = 0; i < thread_count / WARP_SIZE; i++)
			run_warp(warps[i] * WARP_SIZE);
		require_together(0, thread_count, "barrier");
		if (threads[0].state == State::ENDED)
			return;
		for (unsigned i = 0; i < thread_count; i++)
			votes += threads[i].value;
		for (unsigned i = 0; i < thread_count; i++)
			threads[i].value = votes;
		pass_barrier();
	}
}

} // namespace

void
run_grid(const Launch &launch)
{
	Shuffled blocks(launch.blocks);

	if (launch.threads % WARP_SIZE != 0)
		fault("a block of %u threads has a partial warp", launch.threads);
	for (current_thread = 0; current_thread < launch.threads; current_thread++)
		if (threads[current_thread].stack == nullptr)
			create_thread(threads[current_thread]);
	running = &launch;
	begin_kernel();
	for (unsigned i = 0; i < launch.blocks; i++)
	{
		current_block = blocks[i];
		begin_block(launch.shared_bytes);
		run_block(launch.threads);
	}
	end_kernel();
	running = nullptr;
}

unsigned
thread_index()
{
	return current_thread;
}

unsigned
block_index()
{
	return current_block;
}

int
barrier(bool vote, Site site)
{
	return static_cast<int>(wait(State::AT_BARRIER, site, vote));
}

unsigned long long
shuffle(unsigned mask, unsigned long long value, unsigned lane_mask, Site site)
{
	if (mask != 0xffffffffU || lane_mask >= WARP_SIZE)
		fault("the shuffle at %s:%d is not of one whole warp", site.file, site.line);
	threads[current_thread].partner = (current_thread % WARP_SIZE) ^ lane_mask;
	return wait(State::AT_SHUFFLE, site, value);
}

} // namespace simt
