#include "postgres.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"

#include "am/workers/gpu_setup.h"
#include "am/workers/gpu_supervisor.h"

/* Some 400 microseconds of a core: several times the cost of a trip to the device. */
#define DEFAULT_MIN_WORK_KB 4096

#define DEFAULT_TIMEOUT_MS 5000
#define LEAST_TIMEOUT_MS (5 * GPU_IDLE_PULSE_MS)

int setting_knn_device = KNN_DEVICE_AUTO;
int setting_gpu_min_work = DEFAULT_MIN_WORK_KB;
int setting_gpu_memory = 0;
int setting_gpu_timeout = DEFAULT_TIMEOUT_MS;
GpuQueue *gpu_queue;
char gpu_library_path[MAXPGPATH];

static char *setting_gpu_library;
static char why_off[GPU_FAULT_SIZE];
static shmem_startup_hook_type next_startup_hook;

static const struct config_enum_entry devices[] = {
	{"auto", KNN_DEVICE_AUTO, false},
	{"cpu", KNN_DEVICE_CPU, false},
	{"gpu", KNN_DEVICE_GPU, false},
	{NULL, 0, false},
};

static void
define_settings(void)
{
	DefineCustomEnumVariable("pmaccel.knn_device", "Sets where an sstree is searched.",
							 "The answers are the same.", &setting_knn_device, KNN_DEVICE_AUTO,
							 devices, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"pmaccel.gpu_min_work",
		"Sets how much a search must read on the CPU for the GPU to be tried instead.", NULL,
		&setting_gpu_min_work, DEFAULT_MIN_WORK_KB, 0, INT_MAX, PGC_USERSET, GUC_UNIT_KB, NULL,
		NULL, NULL);
	DefineCustomIntVariable("pmaccel.gpu_memory", "Sets the most device memory for mirrors.",
							"Zero means most of what is free when the GPU worker starts.",
							&setting_gpu_memory, 0, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL,
							NULL);
	DefineCustomIntVariable(
		"pmaccel.gpu_timeout",
		"Sets how long the GPU worker may show no progress before it is replaced.", NULL,
		&setting_gpu_timeout, DEFAULT_TIMEOUT_MS, LEAST_TIMEOUT_MS, INT_MAX, PGC_SIGHUP,
		GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomStringVariable(
		"pmaccel.gpu_library", "Sets the device library that the GPU worker loads.",
		"A relative path starts at the server's library directory. If empty, no GPU is used.",
		&setting_gpu_library, "pmaccel_cuda.so", PGC_POSTMASTER, GUC_SUPERUSER_ONLY, NULL, NULL,
		NULL);
}

/* The postmaster only looks for the file.  It never loads it. */
static bool
find_library(void)
{
	char path[MAXPGPATH];

	if (*setting_gpu_library == '\0')
	{
		strlcpy(why_off, "pmaccel.gpu_library is empty", sizeof(why_off));
		return false;
	}
	join_path_components(path, is_absolute_path(setting_gpu_library) ? "" : pkglib_path,
						 setting_gpu_library);
	if (access(path, R_OK) != 0)
	{
		snprintf(why_off, sizeof(why_off), "could not access device library \"%s\": %m",
				 setting_gpu_library);
		return false;
	}
	strlcpy(gpu_library_path, path, sizeof(gpu_library_path));
	return true;
}

/* Runs in the postmaster, at its start and again after every crash. */
static void
map_queue(void)
{
	void *memory;

	if (next_startup_hook != NULL)
		next_startup_hook();
	if (gpu_queue != NULL)
		munmap(gpu_queue, sizeof(GpuQueue));
	memory =
		mmap(NULL, sizeof(GpuQueue), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	gpu_queue = memory != MAP_FAILED ? memory : NULL;
	if (gpu_queue == NULL)
		snprintf(why_off, sizeof(why_off), "could not map the GPU worker's queue: %m");
}

void
gpu_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	define_settings();
	if (!find_library())
		return;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = map_queue;
	gpu_supervisor_register();
}

char *
gpu_fault(void)
{
	char *fault;

	if (gpu_queue == NULL)
		return pstrdup(why_off);
	fault = pnstrdup(gpu_queue->fault, GPU_FAULT_SIZE - 1);
	if (*fault == '\0' && gpu_queue->state == GPU_STARTING && gpu_queue->supervisor_pid == 0)
		return pstrdup("its supervisor has not started; max_worker_processes may be too low");
	return fault;
}
