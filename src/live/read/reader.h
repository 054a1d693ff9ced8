/*
 * Reads a live view's groups from its state tables.  The Live View node is the only caller.
 */
#ifndef PMACCEL_LIVE_READER_H
#define PMACCEL_LIVE_READER_H

#include "live/parts/registry.h"

typedef struct Reader Reader;

typedef struct ReadCounts
{
	int64 states; /* rows of both state tables */
	int64 recounted;
} ReadCounts;

typedef struct ReadRequest
{
	Snapshot snapshot;
	const List *members;  /* from the view's Standing */
	const bool *measures; /* those whose results are needed */
	ReadCounts *counts;

	/* Tells whether the scan has any use for a marked group.  If not, it is not recounted. */
	bool (*is_wanted)(void *context, Bytes state);
	void *context;
} ReadRequest;

/* Returns NULL if the states cannot be trusted in this snapshot, and then sets *reason. */
extern Reader *reader_begin(LiveView *view, const struct Standing *standing,
							const ReadRequest *request, const char **reason);

/* Starts over: on the groups of these hashes, or with NULL on all.  The array must outlast the
 * read. */
extern void reader_restart(Reader *reader, const uint64 *hashes, size_t count);

/* Gives the whole state of the next group, which is valid until the next call. */
extern bool reader_next(Reader *reader, Bytes *state);

extern void reader_end(Reader *reader);

#endif
