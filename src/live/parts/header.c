/*
 * Reads a live view's header, and appends to it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "common/pg_prng.h"

#include "live/parts/header.h"
#include "live/parts/summons.h"

static void
add_rows(Header *header, StateCursor *cursor, bool *is_own)
{
	state_cursor_seek(cursor, HEADER_HASH);
	while (state_cursor_next(cursor))
	{
		Header part = {0};
		bool null;
		Datum writer = slot_getsysattr(cursor->slot, MinTransactionIdAttributeNumber, &null);

		memcpy(&part, cursor->bundle.data, Min(cursor->bundle.size, sizeof(part)));
		header->fingerprint += part.fingerprint;
		header->groups += part.groups;
		header->folded_at = Max(header->folded_at, part.folded_at);
		header->failed_at = Max(header->failed_at, part.failed_at);
		*is_own |= TransactionIdIsCurrentTransactionId(DatumGetTransactionId(writer));
	}
}

Header
header_read(StateCursor *folded, StateCursor *unfolded, bool *is_own)
{
	Header header = {0};

	*is_own = false;
	add_rows(&header, folded, is_own);
	add_rows(&header, unfolded, is_own);
	return header;
}

/* REFRESH MATERIALIZED VIEW empties a state table, by giving it a new file. */
uint64
header_expected(const Standing *standing, const StateTables *tables)
{
	uint64 files = (uint64) tables->folded.heap->rd_rel->relfilenode << 32 |
				   tables->unfolded.heap->rd_rel->relfilenode;

	return standing->fingerprint + mix_word(files);
}

void
header_add_term(const LiveView *view, uint64 term)
{
	Relation heap = try_relation_open(view->unfolded, RowExclusiveLock);
	Header part = {.fingerprint = term};
	StateWriter *writer;
	Identity caller;

	if (heap == NULL)
		return;
	owner_enter(relation_owner(view->view), view->search_path, &caller);
	writer = state_writer_begin(heap);
	state_writer_add(writer, HEADER_HASH, header_bytes(&part));
	state_writer_end(writer);
	owner_leave(&caller);
	relation_close(heap, NoLock);
}

void
header_spoil(const LiveView *view)
{
	header_add_term(view, pg_prng_uint64(&pg_global_prng_state) | 1);
	summon_folder_at_commit();
}
