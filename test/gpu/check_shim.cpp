/*
 * Shows that the shim catches each kind of fault, and lets a sound kernel pass.  Prints TAP.
 */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/cuda/block.cuh"

static unsigned host_word;

/* Each gets DEGREE words of device memory, of which the first is zero and the rest unwritten. */

static void
sound(unsigned *words)
{
	if (block_min(DEGREE - threadIdx.x) != 1 || __syncthreads_count(threadIdx.x < 3) != 3)
		words[DEGREE] = 0;
	atomicAdd(words, 1);
}

static void
skips_a_barrier(unsigned * /* words */)
{
	if (threadIdx.x != 70)
		__syncthreads();
}

static void
splits_a_barrier(unsigned * /* words */)
{
	if (threadIdx.x < WARP_SIZE) /* NOLINT(bugprone-branch-clone) */
		__syncthreads();
	else
		__syncthreads();
}

static void
skips_a_shuffle(unsigned * /* words */)
{
	if (threadIdx.x != 5)
		__shfl_xor_sync(WHOLE_WARP, 0, 1);
}

static void
relies_on_lockstep(unsigned * /* words */)
{
	block_memory[threadIdx.x] = 0;
	__syncthreads();
	block_memory[threadIdx.x] = block_memory[threadIdx.x ^ 1] + 1;
}

static void
races_with_another_block(unsigned *words)
{
	if (threadIdx.x == 0)
		*words += 1;
}

static void
mixes_atomic_and_plain(unsigned *words)
{
	if (atomicAdd(words, 1) == DEGREE - 1)
		block_memory[0] = *words;
}

static void
reads_fresh_shared_memory(unsigned * /* words */)
{
	block_memory[threadIdx.x] += 1;
}

static void
reads_fresh_device_memory(unsigned *words)
{
	block_memory[threadIdx.x] = words[1];
}

static void
overruns_shared_memory(unsigned * /* words */)
{
	block_memory[threadIdx.x + 1] = 0;
}

static void
overruns_device_memory(unsigned *words)
{
	if (blockIdx.x == 0)
		words[threadIdx.x + 1] = 0;
}

static void
touches_the_host(unsigned * /* words */)
{
	host_word++;
}

/* Zero if both blocks counted all their threads. */
template <void (*KERNEL)(unsigned *)>
static int
run_kernel()
{
	void *words = nullptr;
	unsigned count = 0;

	cudaMalloc(&words, DEGREE * sizeof(unsigned));
	cudaMemcpy(words, &count, sizeof(count), cudaMemcpyHostToDevice);
	launch(KERNEL, 2, DEGREE * sizeof(Key), static_cast<unsigned *>(words));
	cudaMemcpy(&count, words, sizeof(count), cudaMemcpyDeviceToHost);
	return count != 2 * DEGREE;
}

/* These are faults of the host. */

static int
reads_device_memory()
{
	void *key = nullptr;

	cudaMalloc(&key, sizeof(Key));
	return memcmp(key, &NO_KEY, sizeof(Key));
}

static int
queues_a_pageable_copy()
{
	void *key = nullptr;

	cudaMalloc(&key, sizeof(Key));
	return cudaMemcpyAsync(key, &NO_KEY, sizeof(Key), cudaMemcpyHostToDevice, nullptr);
}

static int
reads_a_copy_too_early()
{
	void *key = nullptr;
	void *pinned = nullptr;

	cudaMalloc(&key, sizeof(Key));
	cudaMallocHost(&pinned, sizeof(Key));
	cudaMemcpyAsync(pinned, key, sizeof(Key), cudaMemcpyDeviceToHost, nullptr);
	return memcmp(pinned, &NO_KEY, sizeof(Key));
}

/* Does the program end its process with this complaint, or if there is none, succeed? */
static bool
behaves(int (*program)(), const char *complaint)
{
	const rlimit no_core = {0, 0};
	char output[8192] = "";
	FILE *log = tmpfile();
	int status = 0;

	if (log == nullptr || fflush(stdout) != 0)
		return false;
	if (fork() == 0)
	{
		setrlimit(RLIMIT_CORE, &no_core);
		dup2(fileno(log), STDERR_FILENO);
		_exit(program());
	}
	wait(&status);
	rewind(log);
	output[fread(output, 1, sizeof(output) - 1, log)] = '\0';
	(void) fclose(log);
	return complaint == nullptr ? status == 0 : status != 0 && strstr(output, complaint) != nullptr;
}

/* Naming the frames of a stack trace takes longer than all else here. */
extern "C" __attribute__((no_sanitize_thread)) const char *
__asan_default_options() /* NOLINT(bugprone-reserved-identifier) */
{
	return "symbolize=0";
}

int
main()
{
	static const struct
	{
		const char *name;
		int (*program)();
		const char *complaint;
	} cases[] = {
		{"a sound kernel", run_kernel<sound>, nullptr},
		{"a skipped barrier", run_kernel<skips_a_barrier>, "divergent barrier"},
		{"a barrier in two branches", run_kernel<splits_a_barrier>, "divergent barrier"},
		{"a skipped shuffle", run_kernel<skips_a_shuffle>, "divergent shuffle"},
		{"reliance on lockstep", run_kernel<relies_on_lockstep>, "races with"},
		{"a race between blocks", run_kernel<races_with_another_block>, "races with"},
		{"a plain read beside atomics", run_kernel<mixes_atomic_and_plain>, "races with"},
		{"unwritten shared memory", run_kernel<reads_fresh_shared_memory>, "never written"},
		{"unwritten device memory", run_kernel<reads_fresh_device_memory>, "never written"},
		{"an overrun of shared memory", run_kernel<overruns_shared_memory>,
		 "outside device memory"},
		{"an overrun of device memory", run_kernel<overruns_device_memory>,
		 "outside device memory"},
		{"host memory in a kernel", run_kernel<touches_the_host>, "outside device memory"},
		{"device memory on the host", reads_device_memory, "use-after-poison"},
		{"a queued copy of pageable memory", queues_a_pageable_copy, "not pinned"},
		{"a read of a copy that is under way", reads_a_copy_too_early, "use-after-poison"},
	};
	int failures = 0;

	for (const auto &test : cases)
	{
		bool passed = behaves(test.program, test.complaint);

		printf("%s the shim judges %s\n", passed ? "ok" : "not ok", test.name);
		failures += !passed;
	}
	return failures > 0;
}
