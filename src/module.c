/*
 * The library's entry point.  PostgreSQL calls _PG_init() when it loads the library: in the
 * postmaster if shared_preload_libraries names it, and otherwise in a backend that needs a handler.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "agg/plan/hooks.h"
#include "am/backlog.h"
#include "am/hooks/lifecycle.h"
#include "am/hooks/on_conflict.h"
#include "am/join/join.h"
#include "am/log/batch.h"
#include "am/methods/b3tree/b3tree_method.h"
#include "am/methods/b3tree/row_members.h"
#include "am/methods/b3tree/row_paths.h"
#include "am/methods/buckethash/buckethash_method.h"
#include "am/methods/cceh/cceh_method.h"
#include "am/methods/fbrtree/fbrtree_method.h"
#include "am/methods/nearest/nearest.h"
#include "am/methods/postgis/paths.h"
#include "am/methods/sstree/sstree_method.h"
#include "am/methods/wbtree/wbtree_method.h"
#include "am/planner.h"
#include "am/pools/method.h"
#include "am/pools/run.h"
#include "am/owner/creator_path.h"
#include "am/scan_hold.h"
#include "am/workers/launcher.h"
#include "common/settings.h"
#include "common/shared.h"
#include "live/live.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); /* NOLINT: PostgreSQL chose the name */

void
_PG_init(void)
{
	method_register(&b3tree_method);
	method_register(&buckethash_method);
	method_register(&cceh_method);
	method_register(&fbrtree_method);
	method_register(&sstree_method);
	method_register(&wbtree_method);

	/* No error here, or pg_upgrade and DROP INDEX would fail too.  Use of an index raises it. */
	if (!process_shared_preload_libraries_in_progress)
		return;
	aggregate_hooks_init();
	nearest_init();
	batch_join_init();
	live_init();
	settings_init();
	shared_init();
	log_batches_init();
	run_init();
	lifecycle_init();
	on_conflict_init();
	scan_hold_init();
	backlog_init();
	planner_init();
	b3tree_row_paths_init();
	b3tree_row_members_init();
	postgis_paths_init();
	creator_path_init();
	launcher_init();
}
