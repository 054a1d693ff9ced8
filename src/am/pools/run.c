/*
 * The beginning and the end of a run of the server, both in the postmaster.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"

#include "am/pools/pool_directory.h"
#include "am/pools/run.h"
#include "common/shared.h"
#include "pmem/hash.h"

#define HISTORY_FILE "pmaccel.runs"
#define HISTORY_DRAFT HISTORY_FILE ".new"
#define BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"

typedef struct History
{
	struct
	{
		uint64 id;
		uint64 sealed;
	} runs[REMEMBERED_RUNS]; /* this one first */
	uint64 checksum;
} History;

ServerRun this_run;

static History history;
static shmem_startup_hook_type next_startup_hook;

static bool
file_exists(const char *path)
{
	struct stat facts;

	return stat(path, &facts) == 0;
}

static bool
read_whole(const char *path, void *into, size_t size)
{
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	bool whole = fd >= 0 && read(fd, into, size) == (ssize_t) size;

	if (fd >= 0)
		CloseTransientFile(fd);
	return whole;
}

static uint64
history_checksum(void)
{
	return mix_bytes(POOL_MAGIC, history.runs, sizeof(history.runs));
}

/* Failing, it leaves no history rather than a stale one, and dirty or sealed pools are rebuilt. */
static void
history_write(int error_level)
{
	int fd = OpenTransientFile(HISTORY_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);
	bool written;

	history.checksum = history_checksum();
	written = fd >= 0 && write(fd, &history, sizeof(history)) == sizeof(history);
	if (!written)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", HISTORY_DRAFT));
	if (fd >= 0)
		CloseTransientFile(fd);
	if ((!written || durable_rename(HISTORY_DRAFT, HISTORY_FILE, WARNING) != 0) &&
		file_exists(HISTORY_FILE))
		durable_unlink(HISTORY_FILE, error_level);
}

static uint64
random_id(void)
{
	uint64 id;

	if (!pg_strong_random(&id, sizeof(id)))
		ereport(FATAL, errmsg("could not generate a random run number"));
	return id | 1;
}

/* Where the kernel does not tell, every run counts as a boot of its own. */
static uint64
boot_id(void)
{
	char text[36];

	return read_whole(BOOT_ID_FILE, text, sizeof(text)) ? mix_bytes(0, text, sizeof(text))
														: random_id();
}

static void
seal_pool(const PoolName *name, const char *path, void *context)
{
	PoolHeader header;
	PoolControl control;
	Pool pool;

	if (name == NULL || !pool_file_peek(path, &header) || header.control.state != POOL_DIRTY ||
		header.live.run != this_run.id || pool_open(&pool, shared_host(), 1, path) != POOL_OK)
		return;

	/* The seal counts only once the history says so, so one sync serves for it and the rest. */
	control = header.control;
	control.state = POOL_SEALED;
	header_set_control(pool_header(&pool), &control);
	if (enableFsync && pool_sync(&pool) != POOL_OK)
	{
		errno = pool.fault_errno;
		ereport(LOG, errcode_for_file_access(), errmsg("%s: %m", pool.fault));
		if (durable_unlink(path, LOG) != 0)
			*(bool *) context = false;
	}
	pool_close(&pool);
}

/* No WAL can be written any more, so dirty pools cannot be made clean.  They are sealed instead. */
static void
run_end(int code, Datum unused)
{
	bool control_file_is_sound;
	bool sealed = true;

	if (code != 0 || get_controlfile(DataDir, &control_file_is_sound)->state != DB_SHUTDOWNED ||
		!control_file_is_sound || !pool_directory_is_usable())
		return;
	pool_directory_list(seal_pool, &sealed);
	pool_directory_sync();
	history.runs[0].sealed = sealed;
	history_write(LOG);
}

static void
discard_file(const PoolName *name, const char *path, void *all)
{
	if (name == NULL || *(bool *) all)
		unlink(path);
}

/* Runs in the postmaster, at its start and again after every crash. */
static void
run_begin(void)
{
	/* A backup copies pools while they are written to. */
	bool from_backup = file_exists(BACKUP_LABEL_FILE);

	next_startup_hook();
	pool_directory_claim(random_id());
	pool_directory_list(discard_file, &from_backup);
	if (from_backup)
		ereport(LOG,
				errmsg("pmaccel discarded its pools, because the server starts from a backup"));

	if (from_backup || !read_whole(HISTORY_FILE, &history, sizeof(history)) ||
		history.checksum != history_checksum())
		memset(&history, 0, sizeof(history));
	this_run = (ServerRun){
		.id = random_id(),
		.previous = history.runs[0].id,
		.boot = mix_word(boot_id()) + pool_directory_mount(),
		.began_in_archive_recovery =
			file_exists(STANDBY_SIGNAL_FILE) || file_exists(RECOVERY_SIGNAL_FILE),
	};
	memmove(&history.runs[1], &history.runs[0], sizeof(history.runs) - sizeof(history.runs[0]));
	history.runs[0].id = this_run.id;
	history.runs[0].sealed = false;
	history_write(FATAL);
	on_shmem_exit(run_end, 0);
}

void
run_init(void)
{
	Assert(shmem_startup_hook != NULL);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = run_begin;
}

int
run_sealed_age(uint64 id)
{
	for (int age = 1; age < REMEMBERED_RUNS; age++)
		if (history.runs[age].id == id && history.runs[age].sealed)
			return age;
	return -1;
}

PoolControl
run_control_data(const Pool *pool, PoolState state, PoolToken token)
{
	return (PoolControl){
		.state = state,
		.medium = pool->medium,
		.token = token,
		.run = this_run.id,
		.system = GetSystemIdentifier(),
		.timeline = GetWALInsertionTimeLine(),
		.boot = this_run.boot,
		.unsafe_shutdowns = pool->unsafe_shutdowns,
		.file = pool->file,
	};
}
