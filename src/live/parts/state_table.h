/*
 * Reading and writing a live view's two state tables.  A row is a hash and a bundle, and an index
 * on the hash finds it.  They are heaps under MVCC like any other, so a snapshot sees the states of
 * just the transactions whose rows it sees.
 */
#ifndef PMACCEL_LIVE_STATE_TABLE_H
#define PMACCEL_LIVE_STATE_TABLE_H

#include "access/relscan.h"
#include "nodes/execnodes.h"

#include "live/parts/registry.h"

typedef struct StateTable
{
	Relation heap;
	Relation index;
	StrategyNumber equal; /* the index's strategy for = */
	bool is_unfolded;
} StateTable;

typedef struct StateTables
{
	StateTable folded;
	StateTable unfolded;
} StateTables;

/* Returns NULL, or the reason why they cannot be used.  Only in the first case are they open. */
extern const char *state_tables_open(const LiveView *view, LOCKMODE mode, StateTables *tables);

/* Keeps the locks. */
extern void state_tables_close(StateTables *tables);

/* Reads all rows, or after state_cursor_seek() those of one hash. */
typedef struct StateCursor
{
	const StateTable *table;
	Snapshot snapshot;
	bool finds_conflicts;
	TableScanDesc all;
	IndexScanDesc lookup;
	TupleTableSlot *slot;
	MemoryContext memory;
	struct varlena *untoasted;

	/* The row that it is on. */
	uint64 hash;
	Bytes bundle;
} StateCursor;

extern void state_cursor_begin(StateCursor *cursor, const StateTable *table, Snapshot snapshot);
extern void state_cursor_seek(StateCursor *cursor, uint64 hash);
extern void state_cursor_rewind(StateCursor *cursor);
extern bool state_cursor_next(StateCursor *cursor);
extern void state_cursor_delete(StateCursor *cursor);
extern void state_cursor_end(StateCursor *cursor);

typedef struct StateWriter StateWriter;

/* The caller has locked the table in RowExclusiveLock mode. */
extern StateWriter *state_writer_begin(Relation heap);
extern void state_writer_add(StateWriter *writer, uint64 hash, Bytes bundle);
extern void state_writer_replace(StateWriter *writer, StateCursor *cursor, Bytes bundle);
extern void state_writer_end(StateWriter *writer);

#endif
