/*
 * Makes, reads and changes the metapage of a log; see metapage.h.
 */
#include "postgres.h"

#include "storage/smgr.h"

#include "am/log/change.h"
#include "am/log/metapage.h"
#include "am/log/pages.h"

#define FIRST_TAIL_PAGE 1

uint64
random_identity(void)
{
	uint64 identity;

	if (!pg_strong_random(&identity, sizeof(identity)))
		ereport(ERROR, errmsg("could not generate a random number"));
	return identity | 1;
}

void
log_raise_damage(Relation index, BlockNumber block)
{
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("the log of index \"%s\" is damaged at block %u", RelationGetRelationName(index),
				   block),
			errhint("Use REINDEX."));
}

/* An init fork is all that an unlogged index has after a crash, when its table is empty too. */
static void
format_log(Relation index, ForkNumber fork, Buffer metapage, const char *search_path)
{
	Buffer first = log_unused_page(index, fork, FIRST_TAIL_PAGE);
	LogPageHead head = {.next = InvalidBlockNumber, .previous = InvalidBlockNumber};
	LogState state = {.magic = LOG_MAGIC,
					  .identity = random_identity(),
					  .blocks = FIRST_TAIL_PAGE + 1,
					  .tail = chain_begin(FIRST_TAIL_PAGE),
					  .has_base = fork == INIT_FORKNUM};
	LogChange change;

	log_change_begin(&change, fork == INIT_FORKNUM || RelationNeedsWAL(index));
	log_change_format(&change, metapage);
	log_change_edit(&change, metapage, LOG_CONTENTS, &state, sizeof(state));
	log_change_edit(&change, metapage, LOG_CONTENTS + sizeof(state), search_path,
					strlen(search_path) + 1);
	log_change_format(&change, first);
	log_change_edit(&change, first, LOG_CONTENTS, &head, sizeof(head));
	log_change_commit(&change);
	UnlockReleaseBuffer(first);
}

void
log_create(Relation index, ForkNumber fork, const char *search_path)
{
	Buffer metapage = log_unused_page(index, fork, LOG_METAPAGE);

	Assert(strlen(search_path) <= MAX_RECORDED_SEARCH_PATH);
	format_log(index, fork, metapage, search_path);
	UnlockReleaseBuffer(metapage);
}

void
log_begin_if_absent(Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);

	if (metapage_state(metapage)->magic == FORMAT_1_MAGIC)
		format_log(index, MAIN_FORKNUM, metapage, "");
	UnlockReleaseBuffer(metapage);
}

XLogRecPtr
metapage_update(Relation index, Buffer metapage, const LogState *state)
{
	LogChange change;

	log_change_begin(&change, RelationNeedsWAL(index));
	log_change_state(&change, metapage, state);
	return log_change_commit(&change);
}

LogState
log_state(Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_SHARE);
	LogState state = *metapage_state(metapage);

	UnlockReleaseBuffer(metapage);
	if (state.magic != LOG_MAGIC)
		log_raise_damage(index, LOG_METAPAGE);
	return state;
}

static char *
copy_search_path(Buffer metapage)
{
	const LogState *state = metapage_state(metapage);

	return pnstrdup((const char *) (state + 1),
					state->magic == LOG_MAGIC ? MAX_RECORDED_SEARCH_PATH : 0);
}

char *
metapage_search_path(Relation index)
{
	Buffer metapage;
	char *search_path;

	if (RelationGetNumberOfBlocks(index) == 0)
		return pstrdup("");
	metapage = metapage_lock(index, BUFFER_LOCK_SHARE);
	search_path = copy_search_path(metapage);
	UnlockReleaseBuffer(metapage);
	return search_path;
}

/* REINDEX must also work when the old file is missing or damaged. */
char *
metapage_former_search_path(RelFileLocator storage, char persistence)
{
	SMgrRelation file = smgropen(storage, INVALID_PROC_NUMBER);
	Buffer buffer;
	char *search_path;

	if (!smgrexists(file, MAIN_FORKNUM) || smgrnblocks(file, MAIN_FORKNUM) == 0)
		return pstrdup("");
	buffer = ReadBufferWithoutRelcache(storage, MAIN_FORKNUM, 0, RBM_ZERO_ON_ERROR, NULL,
									   persistence == RELPERSISTENCE_PERMANENT);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	search_path = copy_search_path(buffer);
	UnlockReleaseBuffer(buffer);
	return search_path;
}
