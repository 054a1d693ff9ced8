/*
 * The metapage of an index's log: making it, reading it, and changing it.
 *
 * Its buffer lock orders all changes to the log.  A process that holds it exclusively may lock
 * other pages of the log; any other process holds one page's lock at a time.
 */
#ifndef PMACCEL_METAPAGE_H
#define PMACCEL_METAPAGE_H

#include "am/log/format.h"
#include "common/compat.h"

/* A longer path is not recorded.  This is room for 30 schemas with the longest names. */
#define MAX_RECORDED_SEARCH_PATH 2048

/* Gives an empty fork an empty log, and records the search path of the index's creator. */
extern void log_create(Relation index, ForkNumber fork, const char *search_path);

/* Gives an index of format 1 a log, which has no base yet.  Does nothing to any other. */
extern void log_begin_if_absent(Relation index);

/* Returns the metapage, pinned and locked.  The index must have been built. */
static inline Buffer
metapage_lock(Relation index, int mode)
{
	Buffer buffer = ReadBuffer(index, LOG_METAPAGE);

	LockBuffer(buffer, mode);
	return buffer;
}

/* Only the magic number means anything, unless that is LOG_MAGIC. */
static inline const LogState *
metapage_state(Buffer metapage)
{
	return (const LogState *) (BufferGetPage(metapage) + LOG_CONTENTS);
}

/* Needs the exclusive lock.  Returns where the WAL record ends, if there is one. */
extern XLogRecPtr metapage_update(Relation index, Buffer metapage, const LogState *state);

/* A copy of the metapage as it is now. */
extern LogState log_state(Relation index);

/* The recorded search path.  It is empty if there is none. */
extern char *metapage_search_path(Relation index);

/* The same, from storage that a non-temporary index had earlier in this transaction. */
extern char *metapage_former_search_path(RelFileLocator storage, char persistence);

extern void log_raise_damage(Relation index, BlockNumber block) __attribute__((noreturn, cold));

/* A random number that is not zero. */
extern uint64 random_identity(void);

#endif
