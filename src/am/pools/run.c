/*
 * The beginning and the end of a run of the server, both in the postmaster.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "am/log/metapage.h"
#include "am/pools/pool_directory.h"
#include "am/pools/pool_notes.h"
#include "am/pools/run.h"
#include "common/shared.h"
#include "pmem/seal.h"

/* A shutdown spends at most this long on checksums.  Pools that are left over get recovered. */
#define SEALING_MS 10000

ServerRun this_run;

static shmem_startup_hook_type next_startup_hook;
static TimestampTz sealing_ends;

static uint64
name_of_shutdown(void)
{
	bool is_sound;
	ControlFileData *control = get_controlfile(DataDir, &is_sound);
	uint64 facts[] = {control->system_identifier, control->checkPoint, control->time, control->crc};
	bool is_shut_down =
		control->state == DB_SHUTDOWNED || control->state == DB_SHUTDOWNED_IN_RECOVERY;

	pfree(control);
	return is_sound && is_shut_down ? mix_bytes(0, facts, sizeof(facts)) | 1 : 0;
}

static bool
has_time(void)
{
	return GetCurrentTimestamp() < sealing_ends;
}

static PoolStatus
sum_and_sync(Pool *pool)
{
	TimestampTz began;

	POOL_TRY(seal_sum_extents(pool, has_time));
	if (!enableFsync || pool_header(pool)->seal != SEAL_PENDING)
		return POOL_OK;
	began = GetCurrentTimestamp();
	POOL_TRY(pool_sync(pool));
	sealing_ends += GetCurrentTimestamp() - began;
	return POOL_OK;
}

/*
 * No WAL can be read or written any more, so the pool cannot learn where its log ends.  The name of
 * the shutdown says the same: a server that starts from this pg_control has that very log.
 */
static void
seal_pool(const PoolName *name, const char *path, void *shutdown)
{
	PoolHeader header;
	Pool pool;

	if (name == NULL || !pool_file_peek(path, &header) || header.live.run != this_run.id ||
		use_in(&header)->mode == MODE_JOINING ||
		pool_open(&pool, shared_host(), 1, path) != POOL_OK)
		return;
	if (file_equal(use_in(&header)->file, pool.file))
	{
		seal_begin(&pool);
		if (!seal_is_sound(&header) && sum_and_sync(&pool) != POOL_OK)
		{
			ereport(LOG, errmsg("pmaccel could not seal pool file \"%s\": %s", path, pool.fault));
			seal_break(&pool);
		}

		/* Writers do not move the cursor.  A backup's log may end there, and must not match. */
		if (!seal_is_sound(&header) && use_in(&header)->mode == MODE_DIRECT)
			pool_claims(&pool)->applied = (LogCursor){0};
		pool_claims(&pool)->shutdown = *(uint64 *) shutdown;
		seal_commit(&pool);
	}
	pool_close(&pool);
}

static void
run_end(int code, Datum unused)
{
	uint64 shutdown = code == 0 ? name_of_shutdown() : 0;

	if (shutdown == 0 || !pool_directory_is_usable())
		return;
	sealing_ends = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SEALING_MS);
	pool_directory_list(seal_pool, &shutdown);
	pool_directory_sync();
}

static void
discard_draft(const PoolName *name, const char *path, void *unused)
{
	if (name == NULL)
		unlink(path);
}

/* Runs in the postmaster, at its start and again after every crash. */
static void
run_begin(void)
{
	next_startup_hook();
	this_run = (ServerRun){.id = random_identity(), .last_shutdown = name_of_shutdown()};
	pool_directory_claim(random_identity());
	pool_directory_list(discard_draft, NULL);
	pool_directory_remove_former();
	on_shmem_exit(run_end, 0);
}

void
run_init(void)
{
	Assert(shmem_startup_hook != NULL);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = run_begin;
}
