/*
 * Defines the settings that concern all pools, and reserves the prefix "pmaccel".  The methods, the
 * GPU and CBT Aggregate have defined their own by the time that _PG_init() calls this.
 */
#include "postgres.h"

#include <limits.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"

#include "common/settings.h"

/* Leaves room in MAXPGPATH for a pool's name. */
#define MAX_DIRECTORY_LENGTH (MAXPGPATH - 64)

char *setting_pool_directory;
bool setting_always_flush = false;
int setting_clean_after = 30;
int setting_scrub_interval = 60;

static bool
check_pool_directory(char **value, void **extra, GucSource source)
{
	if (*value != NULL && **value != '\0' && strlen(*value) <= MAX_DIRECTORY_LENGTH)
		return true;
	GUC_check_errdetail("The path must have between 1 and %d characters.", MAX_DIRECTORY_LENGTH);
	return false;
}

bool
may_see_paths(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS);
}

void
settings_init(void)
{
	DefineCustomStringVariable("pmaccel.pool_directory", "Sets the directory that holds the pools.",
							   "A relative path starts at the data directory.",
							   &setting_pool_directory, "base/pgsql_tmp_pmaccel", PGC_POSTMASTER,
							   GUC_SUPERUSER_ONLY, check_pool_directory, NULL, NULL);
	DefineCustomBoolVariable("pmaccel.always_flush",
							 "Flushes cache lines even for a pool on an ordinary file.",
							 "This only measures their cost: it makes nothing more durable.",
							 &setting_always_flush, false, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("pmaccel.clean_after",
							"Sets how long a pool goes unwritten before it is synced to disk.",
							"Zero syncs pools only at shutdown.", &setting_clean_after, 30, 0,
							INT_MAX, PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable("pmaccel.scrub_interval",
							"Sets the least time between two comparisons of a pool with its log.",
							"Zero turns them off.", &setting_scrub_interval, 60, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	MarkGUCPrefixReserved("pmaccel");
}
