/*
 * Writes all the WAL of an index.  The records are generic ones, so replay needs no library.
 *
 * GenericXLogFinish() finds its fragments by comparing whole pages, which takes 5 microseconds:
 * more than a btree insert.  We know what we change, so we register the fragments ourselves.  Their
 * format is private to generic_xlog.c, and so a test replays our records on every version under
 * wal_consistency_checking.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "am/log/change.h"

static int
page_number(LogChange *change, Buffer buffer)
{
	for (int page = 0; page < change->page_count; page++)
		if (change->buffers[page] == buffer)
			return page;
	Assert(change->page_count < MAX_CHANGED_PAGES);
	change->buffers[change->page_count] = buffer;
	change->is_new[change->page_count] = false;
	return change->page_count++;
}

void
log_change_edit(LogChange *change, Buffer buffer, size_t offset, const void *bytes, size_t length)
{
	int edit = change->edit_count++;

	Assert(edit < MAX_EDITS && offset + length <= BLCKSZ);
	change->edits[edit].page = page_number(change, buffer);
	change->edits[edit].fragment = (Fragment){offset, length};
	change->edits[edit].bytes = bytes;
}

void
log_change_format(LogChange *change, Buffer buffer)
{
	change->is_new[page_number(change, buffer)] = true;
}

void
log_change_state(LogChange *change, Buffer metapage, const LogState *state)
{
	const uint64 *old = (const uint64 *) (BufferGetPage(metapage) + LOG_CONTENTS);
	const uint64 *new = (const uint64 *) state;
	size_t first = 0;
	size_t end = sizeof(LogState) / sizeof(uint64);

	while (end > 1 && old[end - 1] == new[end - 1])
		end--;
	while (first + 1 < end && old[first] == new[first])
		first++;
	log_change_edit(change, metapage, LOG_CONTENTS + first * sizeof(uint64), new + first,
					(end - first) * sizeof(uint64));
}

static void
apply(const LogChange *change)
{
	for (int page = 0; page < change->page_count; page++)
		if (change->is_new[page])
			PageInit(BufferGetPage(change->buffers[page]), BLCKSZ, 0);
	for (int i = 0; i < change->edit_count; i++)
	{
		Page page = BufferGetPage(change->buffers[change->edits[i].page]);
		Fragment fragment = change->edits[i].fragment;

		memcpy(page + fragment.offset, change->edits[i].bytes, fragment.length);
		if (change->is_new[change->edits[i].page])
			((PageHeader) page)->pd_lower = fragment.offset + fragment.length;
	}
	for (int page = 0; page < change->page_count; page++)
		MarkBufferDirty(change->buffers[page]);
}

/* XLogInsert() leaves out the fragments of a page whose whole image it logs. */
static XLogRecPtr
write_record(LogChange *change)
{
	XLogRecPtr end;

	XLogBeginInsert();
	for (int page = 0; page < change->page_count; page++)
		XLogRegisterBuffer(page, change->buffers[page],
						   REGBUF_STANDARD | (change->is_new[page] ? REGBUF_FORCE_IMAGE : 0));
	for (int i = 0; i < change->edit_count; i++)
	{
		XLogRegisterBufData(change->edits[i].page, (char *) &change->edits[i].fragment,
							sizeof(Fragment));
		XLogRegisterBufData(change->edits[i].page, (char *) change->edits[i].bytes,
							change->edits[i].fragment.length);
	}
	end = XLogInsert(RM_GENERIC_ID, 0);
	for (int page = 0; page < change->page_count; page++)
		PageSetLSN(BufferGetPage(change->buffers[page]), end);
	return end;
}

XLogRecPtr
log_change_commit(LogChange *change)
{
	XLogRecPtr end = InvalidXLogRecPtr;

	START_CRIT_SECTION();
	apply(change);
	if (change->needs_wal)
		end = write_record(change);
	END_CRIT_SECTION();
	return end;
}
