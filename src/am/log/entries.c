/*
 * The live entries of a log; see entries.h.
 *
 * A delete names its entry by number, and not just by row.  So one pass over the tail gives a
 * bitmap of the deleted entries, however often their TIDs have been used again.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "common/shared.h"

typedef struct Merge
{
	LogEntries *base;
	bool has_entry;
	const SortOrder *order;
	SortedVisitor visit;
	void *context;
} Merge;

static bool
read_chunk_of_kind(LogReader *reader, ChunkKind kind)
{
	do
	{
		long_work_check();
		if (VacuumCostActive)
			vacuum_delay();
		if (!log_read_chunk(reader))
		{
			reader->chunk.count = 0;
			return false;
		}
	} while (reader->chunk.kind != kind);
	return true;
}

static void
find_deleted(LogEntries *entries)
{
	const LogState *log = &entries->log;
	uint64 in_base = chain_entries(&log->base);
	uint64 total = in_base + chain_entries(&log->tail);
	IndexEntry delete;
	bool alive;

	entries->deleted =
		palloc_extended((total / 64 + 1) * sizeof(uint64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	log_reader_seek(entries->reader, &log->tail.start, &log->tail);
	while (read_chunk_of_kind(entries->reader, CHUNK_DELETES))
		while (log_read_entry(entries->reader, &delete, &alive))
		{
			uint64 number = delete.prefix + (delete.flag ? in_base - log->tail.start.entries : 0);

			if (number >= total)
				log_raise_damage(entries->reader->index, entries->reader->at.block);
			entries->deleted[number / 64] |= UINT64CONST(1) << number % 64;
		}
}

void
log_entries_seek_tail(LogEntries *entries)
{
	log_reader_seek(entries->reader, &entries->log.tail.start, &entries->log.tail);
	entries->next = chain_entries(&entries->log.base);
	entries->is_in_tail = true;
}

void
log_entries_rewind(LogEntries *entries)
{
	log_reader_seek(entries->reader, &entries->log.base.start, &entries->log.base);
	entries->next = 0;
	entries->is_in_tail = entries->stops_at_tail = false;
}

void
log_entries_begin(LogEntries *entries, Relation index, const LogState *log)
{
	*entries = (LogEntries){.log = *log, .reader = log_reader_begin(index, log)};
	entries->reader->strategy = GetAccessStrategy(BAS_BULKREAD);
	if (log->deleted > 0)
		find_deleted(entries);
	log_entries_rewind(entries);
}

bool
log_entries_next_chunk(LogEntries *entries)
{
	while (!read_chunk_of_kind(entries->reader, CHUNK_ENTRIES))
	{
		if (entries->is_in_tail || entries->stops_at_tail || entries->reader->is_broken)
			return false;
		log_entries_seek_tail(entries);
	}

	/* The bitmap is only as long as the metapage says. */
	if (entries->reader->at.entries > entries->reader->end.entries)
		log_raise_damage(entries->reader->index, LOG_METAPAGE);
	return true;
}

bool
log_entries_were_whole(const LogEntries *entries)
{
	if (entries->reader->is_broken)
		log_require_compacted(entries->reader, &entries->log);
	return !entries->reader->is_broken;
}

void
log_entries_require_whole(const LogEntries *entries)
{
	if (entries->reader->is_broken)
		log_raise_damage(entries->reader->index, entries->reader->at.block);
}

void
log_entries_end(LogEntries *entries)
{
	log_reader_end(entries->reader);
	if (entries->deleted != NULL)
		pfree(entries->deleted);
}

/* Shows the entries of the base that precede one of the tail, or all that are left. */
static void
show_base_before(Merge *merge, const IndexEntry *limit)
{
	LogEntries *base = merge->base;

	while (merge->has_entry && (limit == NULL || sorts_before(merge->order, &base->entry, limit)))
	{
		merge->visit(merge->context, &base->entry, base->alive);
		merge->has_entry = log_entries_next(base);
	}
}

static void
show_tail_entry(void *context, const IndexEntry *entry, bool alive)
{
	Merge *merge = context;

	show_base_before(merge, entry);
	merge->visit(merge->context, entry, alive);
}

static void
visit_in_order(LogEntries *entries, const SortOrder *order, SortedVisitor visit, void *context)
{
	Merge merge = {.base = entries, .order = order, .visit = visit, .context = context};
	Sorter *sorter = sorter_begin(entries->reader->index, order);

	log_entries_seek_tail(entries);
	while (log_entries_next(entries))
		sorter_add(sorter, &entries->entry, entries->alive);
	log_entries_rewind(entries);
	entries->stops_at_tail = true;
	merge.has_entry = log_entries_next(entries);
	sorter_drain(sorter, show_tail_entry, &merge);
	show_base_before(&merge, NULL);
}

void
log_entries_visit(LogEntries *entries, const SortOrder *order, SortedVisitor visit, void *context)
{
	if (order != NULL && chain_entries(&entries->log.tail) > 0)
		visit_in_order(entries, order, visit, context);
	else
		while (log_entries_next(entries))
			visit(context, &entries->entry, entries->alive);
}

void
log_entries_delete(const LogEntries *entries, BulkAppend *deletes)
{
	const LogState *log = &entries->log;
	IndexEntry delete = {
		.row = entries->entry.row, .prefix = entries->next - 1, .flag = entries->is_in_tail};

	if (entries->is_in_tail)
		delete.prefix += log->tail.start.entries - chain_entries(&log->base);
	bulk_add(deletes, &delete, true);
}
