/*
 * The library's entry point.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "agg/hooks.h"
#include "am/launcher.h"
#include "am/lifecycle.h"
#include "am/method.h"
#include "am/on_conflict.h"
#include "am/planner.h"
#include "am/search_path.h"
#include "am/settings.h"
#include "am/shared.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); /* NOLINT: PostgreSQL chose the name */

void
_PG_init(void)
{
	methods_init();

	/* No error here, or pg_upgrade and DROP INDEX would fail too.  Use of an index raises it. */
	if (!process_shared_preload_libraries_in_progress)
		return;
	aggregate_hooks_init();
	settings_init();
	shared_init();
	lifecycle_init();
	on_conflict_init();
	planner_init();
	search_path_init();
	launcher_init();
}
