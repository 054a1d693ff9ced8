/*
 * Gives pages to the chains of a log, and takes them back.  Private to src/am/log.  The caller
 * holds the metapage's lock exclusively, which also keeps others from extending the relation.
 */
#ifndef PMACCEL_LOG_PAGES_H
#define PMACCEL_LOG_PAGES_H

#include "am/log/change.h"

typedef enum LogPart
{
	LOG_TAIL,
	LOG_DRAFT
} LogPart;

static inline LogChain *
chain_of(LogState *state, LogPart part)
{
	return part == LOG_TAIL ? &state->tail : &state->draft;
}

/* An empty chain of one page. */
extern LogChain chain_begin(BlockNumber block);

/* Locks a page exclusively, whatever it holds.  It may be the first past the end of the fork. */
extern Buffer log_unused_page(Relation index, ForkNumber fork, BlockNumber block);

/* Locks a page of a chain exclusively.  Raises an error if the number is impossible. */
extern Buffer log_page(Relation index, const LogState *state, BlockNumber block);

/* Links one more page to the end of a chain, as a change of its own. */
extern void log_add_page(Relation index, Buffer metapage, LogPart part);

/* Consecutive pages of a chain. */
typedef struct PageRun
{
	BlockNumber first;
	BlockNumber last;
	uint32 count;
} PageRun;

static inline PageRun
chain_pages(const LogChain *chain)
{
	return (PageRun){chain->start.block, chain->last, chain->pages};
}

/* Stores a state that no longer uses two runs of pages, and frees them, all in one change. */
extern void log_free_pages(Relation index, Buffer metapage, LogState *state, PageRun earlier,
						   PageRun later);

#endif
