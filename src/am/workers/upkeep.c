/*
 * The stages of a database worker's visit to an index; see upkeep.h.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/follow.h"
#include "am/repair/scrub.h"
#include "am/repair/sealing.h"
#include "am/repair/tidy.h"
#include "am/workers/upkeep.h"

/* How long to wait for a backend to release the maintenance lock, before the next visit. */
#define LOCK_WAIT_MS 200
#define LOCK_POLL_MS 2

#define BIT(stage) (1U << (stage))

static bool
is_behind(const IndexHandle *handle, Relation index)
{
	const PoolClaims *claims = pool_claims(&handle->pool);
	LogState log;

	if (handle->mode != MODE_FOLLOWING)
		return false;
	log = log_state(index);
	return claims->deletes_have_ended || claims->applied.bytes < log.tail.end.bytes ||
		   claims->log_identity != log.identity;
}

/* A bit for each stage that the index needs now. */
static uint32
stages_needed(IndexHandle *handle, Relation index)
{
	Verdict verdict = trust_require(handle, index);
	const PoolHeader *header = pool_header(&handle->pool);

	if (verdict == VERDICT_STANDBY)
		return 0;
	if (verdict != VERDICT_READY)
		return BIT(verdict <= VERDICT_RECOVER ? STAGE_OPEN : STAGE_REBUILD);
	return (is_behind(handle, index) ? BIT(STAGE_FOLLOW) : 0) |
		   (header->live.unchecked > 0 ? BIT(STAGE_CHECK) : 0) |
		   (tidy_is_due(handle)      ? BIT(STAGE_TIDY)
			: sealing_is_due(header) ? BIT(STAGE_SEAL)
									 : 0) |
		   (scrub_is_due(header) ? BIT(STAGE_SCRUB) : 0);
}

/*
 * Once the index is reserved, backends hold its lock only briefly, unless one of them is a VACUUM
 * or a check.  We poll, since waiting for the lock would have autovacuum cancelled.
 */
static bool
reserve_and_lock(Relation index)
{
	if (!maintenance_reserve(index, false))
		return false;
	for (int waited = 0; waited < LOCK_WAIT_MS; waited += LOCK_POLL_MS)
	{
		if (maintenance_try_lock(index))
			return true;
		shared_nap(LOCK_POLL_MS);
	}
	return false;
}

static void
follow(Relation heap, Relation index)
{
	IndexHandle *handle = handle_get(index);

	if (follow_log(handle, index) && pool_claims(&handle->pool)->deletes_have_ended)
		follow_deletes(handle, index);
}

static void
check(Relation heap, Relation index)
{
	check_sealed_pool(handle_get(index), index);
}

static void
tidy(Relation heap, Relation index)
{
	tidy_fully(handle_get(index), index);
}

static void
seal(Relation heap, Relation index)
{
	seal_quiet_pool(handle_get(index), index);
}

/*
 * On a standby, a scan may need the maintenance lock for a sweep.  On a primary only VACUUM would
 * wait for a long merge, and that is better than to lose the merge.
 */
static void
tidy_and_seal(Relation index, bool tidies)
{
	if (tidies)
		worker_run(index, tidy, RecoveryInProgress() ? YIELDS_TO_ALL : YIELDS_TO_DDL);
	worker_run(index, seal, YIELDS_TO_ALL);
}

static bool
run_stage(IndexHandle *handle, Relation index, Stage stage)
{
	if (stage == STAGE_FOLLOW)
	{
		worker_run(index, follow, YIELDS_TO_DDL);
		return true;
	}
	if (!reserve_and_lock(index))
		return false;
	if (stage <= STAGE_REBUILD)
		worker_repair(index);
	else if (stage == STAGE_CHECK)
		worker_run(index, check, YIELDS_TO_ALL);
	else if (stage == STAGE_SCRUB)
		worker_run(index, scrub_pool, YIELDS_TO_ALL);
	else
		tidy_and_seal(index, stage == STAGE_TIDY || handle->method->ops->tidies_when_idle);
	maintenance_unlock(index);
	return true;
}

VisitOutcome
upkeep_serve(Relation index, Stage stage)
{
	IndexHandle *handle = handle_get(index);
	uint32 needed = stages_needed(handle, index);

	if ((needed & BIT(stage)) != 0)
	{
		if (!run_stage(handle, index, stage))
			return VISIT_LOCKED_OUT;
		needed = stages_needed(handle, index);
	}

	/* Too late for this visit, as when a scrub has found damage. */
	if ((needed & (BIT(STAGE_OPEN) | BIT(STAGE_REBUILD)) & (BIT(stage + 1) - 1)) != 0)
		return VISIT_LOCKED_OUT;
	return needed >= BIT(stage + 1) ? VISIT_UNFINISHED : VISIT_DONE;
}
