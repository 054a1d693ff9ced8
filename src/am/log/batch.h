/*
 * Logs the entries that a statement inserts.  adapter_insert() keeps a LogWriter for each index.
 *
 * A WAL record for each entry would take ten times the entry's bytes.  So a statement that inserts
 * more than a few rows gathers its entries in a batch, and logs that when it is full and when the
 * statement ends.  An abort drops the batch, whose rows are then dead.
 *
 * Batches are in shared memory, because two others must be able to log them first.  One is VACUUM:
 * a row whose speculative insertion was undone is dead while its statement still runs, and an entry
 * logged after VACUUM had freed the TID would never be deleted.  The other is a process that makes
 * a pool ready, where a check for duplicates must find the entries of running statements.
 */
#ifndef PMACCEL_LOG_BATCH_H
#define PMACCEL_LOG_BATCH_H

#include "utils/rel.h"

#include "index/index_ops.h"

typedef struct LogWriter
{
	MemoryContextCallback at_end;
	uint32 unbatched;       /* chunks that it has logged without a batch */
	struct OwnBatch *batch; /* or NULL */
} LogWriter;

/* Call after shared_init(). */
extern void log_batches_init(void);

/* The writer lies in a memory context whose end is that of the statement. */
extern void log_writer_begin(LogWriter *writer, MemoryContext statement);

/* Call before each entry, outside any epoch.  It takes a batch once that will pay. */
extern void log_writer_prepare(LogWriter *writer, Relation index);

/* The entries must fit one chunk. */
extern void log_write(LogWriter *writer, Relation index, const IndexEntry *entries, uint32 count);

/* Logs what the batches of all processes hold for an index. */
extern void log_batches_flush(Relation index);

/*
 * Logs and gives up this backend's batches.  That of a COPY can outlive its statement, so call this
 * before a command that may copy or replace an index's file.
 */
extern void log_batches_finish(void);

/* For a build in storage that this transaction has just truncated. */
extern void log_batches_drop(Relation index);

#endif
