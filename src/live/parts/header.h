/*
 * A live view's header, which says under which catalogs its states are right; see standing.h.
 *
 * It is itself a sum of partial states: the rows of HEADER_HASH in both state tables.  So a command
 * can change it by appending, waits for nobody, and the change counts for just those snapshots that
 * see the command.
 */
#ifndef PMACCEL_LIVE_HEADER_H
#define PMACCEL_LIVE_HEADER_H

#include "datatype/timestamp.h"

#include "live/parts/standing.h"
#include "live/parts/state_table.h"

/* A header whose fingerprint is off by just this was left by a rebuild that failed. */
#define FAILURE_TERM 1

typedef struct Header
{
	uint64 fingerprint;
	int64 groups;          /* in the folded table */
	TimestampTz folded_at; /* zero if it never was */
	TimestampTz failed_at; /* with FAILURE_TERM */
} Header;

/* *is_own tells whether this transaction has written a part of it. */
extern Header header_read(StateCursor *folded, StateCursor *unfolded, bool *is_own);

/* The fingerprint that a header must have now. */
extern uint64 header_expected(const Standing *standing, const StateTables *tables);

/* Adds a term to the fingerprint. */
extern void header_add_term(const LiveView *view, uint64 term);

/* Makes the view stale, until the folder has built it again. */
extern void header_spoil(const LiveView *view);

static inline Bytes
header_bytes(const Header *header)
{
	return (Bytes){(const char *) header, sizeof(Header)};
}

#endif
