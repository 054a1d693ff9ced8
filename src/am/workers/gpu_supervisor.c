/*
 * The postmaster takes the death of any child by a signal for a crash, and restarts the server.  So
 * the process that runs the driver is the child of this one, and lets go of all that is the
 * server's.
 */
#include "postgres.h"

#include <dirent.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/ps_status.h"

#include "am/workers/gpu_setup.h"
#include "am/workers/gpu_supervisor.h"
#include "common/shared.h"
#include "common/worker_requests.h"
#include "gpu/worker.h"

#define RESTART_SECONDS 1
#define ROUND_MS 250

/*
 * The pause before a new worker doubles from the first to the second, unless one lasts that long.
 */
#define LEAST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 60000

/* The driver may have to compile the kernels for the device. */
#define START_TIMEOUT_MS 120000

/* A killed process that is inside a hung driver may never end. */
#define EXIT_WAIT_MS 5000

static pid_t worker;
static int64 started_at;
static bool was_killed;
static int64 next_start;
static int64 pause_ms = LEAST_PAUSE_MS;

PGDLLEXPORT void pmaccel_gpu_supervisor_main(Datum unused);

void
gpu_supervisor_register(void)
{
	BackgroundWorker supervisor =
		describe_process("pmaccel gpu supervisor", "pmaccel_gpu_supervisor_main");

	supervisor.bgw_restart_time = RESTART_SECONDS;
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&supervisor);
}

/* One of them holds the lock on the pool directory. */
static void
close_inherited_files(void)
{
	DIR *listing = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (listing == NULL)
		_exit(GPU_EXIT_FAILED);
	while ((entry = readdir(listing)) != NULL)
	{
		int fd = (int) strtol(entry->d_name, NULL, 10);

		if (fd > STDERR_FILENO && fd != dirfd(listing))
			close(fd);
	}
	closedir(listing);
}

/* The server signals the supervisor's whole process group.  Only the supervisor is to act. */
static void
reset_signals(void)
{
	static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2};
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		(void) signal(number, SIG_DFL);
	for (size_t i = 0; i < lengthof(ignored); i++)
		(void) signal(ignored[i], SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static void
become_worker(pid_t supervisor)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != supervisor)
		_exit(GPU_EXIT_FAILED);
	reset_signals();
	init_ps_display("pmaccel gpu worker");
	on_exit_reset();
	dsm_detach_all();
	PGSharedMemoryDetach();
	close_inherited_files();
	gpu_worker_main(gpu_queue, gpu_library_path);
}

static void
set_fault(const char *fault)
{
	strlcpy(gpu_queue->fault, fault, GPU_FAULT_SIZE);
}

static void
plan_next_start(void)
{
	if (gpu_clock() - started_at > LONGEST_PAUSE_MS)
		pause_ms = LEAST_PAUSE_MS;
	next_start = gpu_clock() + pause_ms;
	pause_ms = Min(2 * pause_ms, LONGEST_PAUSE_MS);
}

static void
start_worker(void)
{
	sigset_t all;
	sigset_t before;
	pid_t child;

	started_at = gpu_clock();
	was_killed = false;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	child = fork();
	if (child == 0)
		become_worker(MyProcPid);
	if (child < 0)
	{
		ereport(LOG, errmsg("pmaccel could not start its GPU worker: %m"));
		plan_next_start();
	}
	gpu_queue->worker_pid = worker = Max(child, 0);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Sends the waiting backends to their CPUs. */
static void
note_loss(GpuState state)
{
	if (gpu_queue->state == GPU_READY)
		gpu_queue->counters[GPU_RESTARTS]++;
	if (gpu_queue->state != GPU_UNAVAILABLE)
		gpu_queue->state = state;
}

/* A machine without a GPU says so once, and not at every attempt. */
static void
log_end(bool found_device)
{
	static char logged[GPU_FAULT_SIZE];
	char *fault = gpu_fault();

	if (found_device)
		ereport(LOG, errmsg("pmaccel is restarting its GPU worker: %s", fault));
	else if (strcmp(fault, logged) != 0)
		ereport(LOG, errmsg("pmaccel has no GPU to use: %s", fault));
	strlcpy(logged, fault, sizeof(logged));
	pfree(fault);
}

static void
bury_worker(int status)
{
	bool found_device = !WIFEXITED(status) || WEXITSTATUS(status) != GPU_EXIT_NO_DEVICE;

	if (WIFSIGNALED(status) && !was_killed)
		snprintf(gpu_queue->fault, GPU_FAULT_SIZE, "the worker was ended by signal %d",
				 WTERMSIG(status));
	note_loss(found_device ? GPU_RESTARTING : GPU_UNAVAILABLE);
	gpu_queue_clear_worker(gpu_queue);
	worker = 0;
	log_end(found_device);
	plan_next_start();
}

static void
kill_worker(const char *why)
{
	kill(worker, SIGKILL);
	was_killed = true;
	set_fault(why);
	note_loss(GPU_RESTARTING);
}

static void
watch_worker(void)
{
	int status;

	if (waitpid(worker, &status, WNOHANG) == worker)
		bury_worker(status);
	else if (gpu_queue->state == GPU_READY && gpu_is_stalled())
		kill_worker("the worker showed no progress within pmaccel.gpu_timeout");
	else if (gpu_queue->state != GPU_READY && !was_killed &&
			 gpu_clock() - started_at > START_TIMEOUT_MS)
		kill_worker("the device took too long to open");
}

/* Where the postmaster is process 1, it would inherit an orphan and take its death for a crash. */
static void
end_worker(int code, Datum unused)
{
	if (worker != 0)
	{
		kill_worker("the supervisor was ended");
		for (int waited = 0; waited < EXIT_WAIT_MS && waitpid(worker, NULL, WNOHANG) == 0; waited++)
			pg_usleep(1000);
		note_loss(GPU_RESTARTING);
		gpu_queue_clear_worker(gpu_queue);
	}
	gpu_queue->supervisor_pid = 0;
}

static void
on_child_change(SIGNAL_ARGS)
{
	int saved_errno = errno;

	SetLatch(MyLatch);
	errno = saved_errno;
}

void
pmaccel_gpu_supervisor_main(Datum unused)
{
	if (gpu_queue == NULL)
		proc_exit(0);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	pqsignal(SIGCHLD, on_child_change);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	gpu_queue->supervisor_pid = MyProcPid;
	before_shmem_exit(end_worker, 0);
	for (;;)
	{
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		gpu_queue->memory_setting = (uint64) setting_gpu_memory * 1024;
		if (worker != 0)
			watch_worker();
		else if (gpu_clock() >= next_start)
			start_worker();
		shared_nap(worker != 0 ? ROUND_MS : Max(next_start - gpu_clock(), 0));
	}
}
