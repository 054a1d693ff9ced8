/*
 * One pass over a live view's states, under one snapshot: what folding (fold.c) and building again
 * (rebuild.c) have in common.
 */
#ifndef PMACCEL_LIVE_PASS_H
#define PMACCEL_LIVE_PASS_H

#include "common/shared.h"
#include "live/fold.h"
#include "live/parts/header.h"
#include "live/states/bundler.h"

#define ROWS_BETWEEN_CHECKS 1024

typedef struct Pass
{
	LiveView *view;
	const Shape *shape;
	FoldMode mode;
	List *members;
	Snapshot snapshot;
	StateTables tables;
	StateCursor folded;
	StateCursor unfolded;
	StateWriter *writer; /* to the folded table */
	MemoryContext bundle_memory;
	uint32 steps;
	Header header;
	FoldResult result;
} Pass;

/* Takes a snapshot, opens the cursors and reads the header. */
extern void pass_begin(Pass *pass);
extern void pass_end(Pass *pass);

static inline void
pass_step(Pass *pass)
{
	if (++pass->steps % ROWS_BETWEEN_CHECKS == 0)
		long_work_check();
}

extern int64 pass_count_groups(const Pass *pass, Bytes bundle);

/* Adds whole bundles, whose hashes the folded table does not have, and ends the bundler. */
extern void pass_add_folded(Pass *pass, Bundler *bundler);

/* These delete the rows that the snapshot sees: the unfolded ones, or all and so the header too. */
extern void pass_discard_unfolded(Pass *pass);
extern void pass_discard_states(Pass *pass);

/* "is_new" says that pass_discard_states() has deleted the old header. */
extern void pass_write_header(Pass *pass, bool is_new);

/* rebuild.c: replaces all states by those of the table's rows.  The pass must have begun. */
extern void rebuild_view(Pass *pass, const Standing *standing);

#endif
