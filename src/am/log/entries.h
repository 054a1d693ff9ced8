/*
 * Goes through the entries of a log that have not been deleted, as of one state of its metapage.
 * Loads, recovery, VACUUM, scrubs and checks all read a log in this way.
 */
#ifndef PMACCEL_LOG_ENTRIES_H
#define PMACCEL_LOG_ENTRIES_H

#include "am/log/append.h"
#include "am/log/reader.h"
#include "am/sort/sorter.h"

typedef struct LogEntries
{
	LogState log;
	LogReader *reader;
	uint64 *deleted; /* a bit for each entry, the base's first; NULL if none is deleted */
	uint64 next;     /* the number of the next entry's bit */
	bool is_in_tail;
	bool stops_at_tail;

	/* Valid until the next call. */
	IndexEntry entry;
	bool alive; /* as for Method.build_add */
} LogEntries;

/* Takes one bit of memory for each entry, in the current context. */
extern void log_entries_begin(LogEntries *entries, Relation index, const LogState *log);
extern void log_entries_rewind(LogEntries *entries);
extern void log_entries_seek_tail(LogEntries *entries);

/*
 * Returns false if a compaction has overtaken us, so that some entries were not shown.  Raises an
 * error if damage has had that effect.  The second is for a caller that keeps VACUUM out.
 */
extern bool log_entries_were_whole(const LogEntries *entries);
extern void log_entries_require_whole(const LogEntries *entries);
extern void log_entries_end(LogEntries *entries);

/* For log_entries_next().  It may be cancelled, and in VACUUM it may sleep. */
extern bool log_entries_next_chunk(LogEntries *entries);

/* Moves to the next entry: those of the base come first, and then those of the tail. */
static inline bool
log_entries_next(LogEntries *entries)
{
	for (;;)
	{
		uint64 number = entries->next;

		if (unlikely(!log_read_entry(entries->reader, &entries->entry, &entries->alive)))
		{
			if (!log_entries_next_chunk(entries))
				return false;
			continue;
		}
		entries->next++;
		if (entries->deleted == NULL || (entries->deleted[number / 64] >> number % 64 & 1) == 0)
			return true;
	}
}

/* Shows all entries.  If "order" is not NULL, it is the base's, and the tail is merged into it. */
extern void log_entries_visit(LogEntries *entries, const SortOrder *order, SortedVisitor visit,
							  void *context);

/* Adds a delete of the current entry to a BulkAppend of CHUNK_DELETES. */
extern void log_entries_delete(const LogEntries *entries, BulkAppend *deletes);

#endif
