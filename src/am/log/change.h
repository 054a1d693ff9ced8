/*
 * One atomic change to a few pages of a log, with its WAL record.  Private to src/am/log.
 */
#ifndef PMACCEL_LOG_CHANGE_H
#define PMACCEL_LOG_CHANGE_H

#include "storage/buf.h"
#include "utils/rel.h"

#include "am/log/format.h"

#define MAX_CHANGED_PAGES 3
#define MAX_EDITS 5

/* How a generic WAL record introduces a run of bytes.  Its layout is generic_xlog.c's. */
typedef struct Fragment
{
	OffsetNumber offset;
	OffsetNumber length;
} Fragment;

typedef struct LogChange
{
	bool needs_wal;
	int page_count;
	int edit_count;
	Buffer buffers[MAX_CHANGED_PAGES];
	bool is_new[MAX_CHANGED_PAGES];
	struct
	{
		int page;
		Fragment fragment;
		const void *bytes;
	} edits[MAX_EDITS];
} LogChange;

static inline void
log_change_begin(LogChange *change, bool needs_wal)
{
	change->needs_wal = needs_wal;
	change->page_count = change->edit_count = 0;
}

/* These only note what to do.  Buffers stay locked, and bytes in place, until log_change_commit().
 */
extern void log_change_edit(LogChange *change, Buffer buffer, size_t offset, const void *bytes,
							size_t length);

/* Makes a page afresh.  Edits may then fill it, and pd_lower follows the last of them. */
extern void log_change_format(LogChange *change, Buffer buffer);

/* Edits what differs between the metapage and a new state. */
extern void log_change_state(LogChange *change, Buffer metapage, const LogState *state);

/* Returns where the record ends, or zero if none is needed.  It raises no error. */
extern XLogRecPtr log_change_commit(LogChange *change);

#endif
