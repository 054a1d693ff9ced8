/*
 * The pages of a log; see pages.h.
 *
 * Free pages are a list through LogPageHead.next, with its length in the metapage.  A chain joins
 * that list as it is, so its bytes stay readable until its pages' turn comes.  A standby's pool
 * that is a little behind a compaction relies on that.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "am/log/metapage.h"
#include "am/log/pages.h"

#define NEXT_OFFSET (LOG_CONTENTS + offsetof(LogPageHead, next))

LogChain
chain_begin(BlockNumber block)
{
	LogCursor start = {.block = block, .crc = pg_prng_uint32(&pg_global_prng_state)};

	return (LogChain){.last = block, .pages = 1, .start = start, .end = start};
}

/* The file may have the page already, if a crash lost the record that first used it. */
Buffer
log_unused_page(Relation index, ForkNumber fork, BlockNumber block)
{
	BlockNumber blocks = RelationGetNumberOfBlocksInFork(index, fork);
	Buffer buffer;

	if (block < blocks)
		return ReadBufferExtended(index, fork, block, RBM_ZERO_AND_LOCK, NULL);
	if (block > blocks)
		log_raise_damage(index, blocks);
	buffer = extend_fork(index, fork);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	return buffer;
}

Buffer
log_page(Relation index, const LogState *state, BlockNumber block)
{
	Buffer buffer;

	if (block == LOG_METAPAGE || block >= state->blocks)
		log_raise_damage(index, block);
	buffer = ReadBuffer(index, block);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (((PageHeader) BufferGetPage(buffer))->pd_lower < LOG_PAGE_DATA)
		log_raise_damage(index, block);
	return buffer;
}

static Buffer
take_page(Relation index, LogState *state)
{
	Buffer buffer;

	if (state->free_pages == 0)
		return log_unused_page(index, MAIN_FORKNUM, state->blocks++);

	/* Else we would wait for our own lock. */
	if (state->first_free == state->tail.last ||
		(state->draft.pages > 0 && state->first_free == state->draft.last))
		log_raise_damage(index, state->first_free);
	buffer = log_page(index, state, state->first_free);
	state->first_free = log_page_head(BufferGetPage(buffer))->next;
	state->free_pages--;
	return buffer;
}

void
log_add_page(Relation index, Buffer metapage, LogPart part)
{
	LogState state = *metapage_state(metapage);
	LogChain *chain = chain_of(&state, part);
	Buffer added = take_page(index, &state);
	BlockNumber block = BufferGetBlockNumber(added);
	LogPageHead head = {.next = InvalidBlockNumber, .previous = InvalidBlockNumber};
	Buffer previous = InvalidBuffer;
	LogChange change;

	log_change_begin(&change, RelationNeedsWAL(index));
	if (chain->pages == 0)
		*chain = chain_begin(block);
	else
	{
		previous = log_page(index, &state, head.previous = chain->last);
		log_change_edit(&change, previous, NEXT_OFFSET, &block, sizeof(block));
		chain->last = block;
		chain->pages++;
	}
	log_change_format(&change, added);
	log_change_edit(&change, added, LOG_CONTENTS, &head, sizeof(head));
	log_change_state(&change, metapage, &state);
	log_change_commit(&change);
	UnlockReleaseBuffer(added);
	if (BufferIsValid(previous))
		UnlockReleaseBuffer(previous);
}

/* Returns the page that was the list's last, which the change now links to the run. */
static Buffer
append_run(Relation index, LogChange *change, LogState *state, const PageRun *run)
{
	Buffer last = InvalidBuffer;

	if (run->count == 0)
		return InvalidBuffer;
	if (state->free_pages == 0)
		state->first_free = run->first;
	else
	{
		if (state->last_free == run->last)
			log_raise_damage(index, run->last);
		last = log_page(index, state, state->last_free);
		log_change_edit(change, last, NEXT_OFFSET, &run->first, sizeof(run->first));
	}
	state->last_free = run->last;
	state->free_pages += run->count;
	return last;
}

void
log_free_pages(Relation index, Buffer metapage, LogState *state, PageRun earlier, PageRun later)
{
	Buffer linked[2];
	LogChange change;

	log_change_begin(&change, RelationNeedsWAL(index));
	linked[0] = append_run(index, &change, state, &earlier);
	linked[1] = append_run(index, &change, state, &later);
	log_change_state(&change, metapage, state);
	log_change_commit(&change);
	for (size_t i = 0; i < lengthof(linked); i++)
		if (BufferIsValid(linked[i]))
			UnlockReleaseBuffer(linked[i]);
}
