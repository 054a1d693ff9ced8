/*
 * Usage: gpu-check [--full].  Without the option the sizes suit the shim, and nothing is timed.
 * Prints TAP.  PMACCEL_SEED repeats a run.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/check/check.h"

int
main(int argc, char **argv)
{
	const char *soak = getenv("PMACCEL_SOAK");
	bool full = argc == 2 && strcmp(argv[1], "--full") == 0;
	GpuDevice device = {};

	if (argc > 1 && !full)
	{
		(void) fprintf(stderr, "usage: %s [--full]\n", argv[0]);
		return 2;
	}
	if (pmaccel_gpu_library.open([] {}, &device) != GPU_OK)
	{
		(void) fprintf(stderr, "no usable GPU: %s\n", pmaccel_gpu_library.fault());
		return 2;
	}
	printf("# %s, %" PRIu64 " MB free; PMACCEL_SEED=%" PRIu64 "\n", device.name,
		   device.free_bytes >> 20, choose_seed());

	int failures = check_kernels(full || (soak != nullptr && strcmp(soak, "1") == 0));

	failures += check_workloads(device, full);
	printf("# %d failed\n", failures);
	return failures > 0;
}
