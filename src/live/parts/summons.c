/*
 * Asks for a folder.  The request goes to the launcher, whose database worker starts one.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"

#include "common/worker_requests.h"
#include "live/parts/summons.h"

/* Parallel queries and logical replication draw on max_worker_processes too. */
#define WORKERS_PER_FOLDER 4

static bool is_wanted_at_commit;

static _Atomic Oid *
place(void)
{
	return &shared->folders[MyDatabaseId % FOLDER_PLACES];
}

bool
folder_is_present(void)
{
	return atomic_load(place()) == MyDatabaseId;
}

void
summon_folder(void)
{
	if (!folder_is_present() && !RecoveryInProgress())
		launcher_request_visit(false);
}

void
summon_folder_at_commit(void)
{
	is_wanted_at_commit = true;
}

void
summons_at_end(bool committed)
{
	if (is_wanted_at_commit && committed)
		summon_folder();
	is_wanted_at_commit = false;
}

bool
folder_has_room(void)
{
	int folders = 0;

	for (int i = 0; i < FOLDER_PLACES; i++)
		folders += OidIsValid(atomic_load(&shared->folders[i]));
	return folders < Max(max_worker_processes / WORKERS_PER_FOLDER, 1);
}

bool
folder_take_place(void)
{
	Oid vacant = InvalidOid;

	return folder_has_room() && atomic_compare_exchange_strong(place(), &vacant, MyDatabaseId);
}

void
folder_leave_place(void)
{
	atomic_store(place(), InvalidOid);
}
