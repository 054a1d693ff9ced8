/*
 * The external merge sort behind sorter.h.
 *
 * Entries gather in memory, where key_sort.c sorts them.  When memory is full, they go to one of
 * PostgreSQL's logical tapes as a sorted run.  Whenever there are as many runs of one level as can
 * be merged within the budget, they become one run of the next level.  That bounds the number of
 * open tapes, and so the memory for their buffers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "commands/tablespace.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/logtape.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "am/sort/key_sort.h"
#include "common/shared.h"

#define MIN_CAPACITY 1024
#define BODY_CHUNK_SIZE 65536
#define PREFETCH_DISTANCE 8
/* A run being merged takes its read buffer and room for a key.  Several levels may be open. */
#define RUN_BUFFER_SIZE (4 * (size_t) BLCKSZ)
#define MEMORY_PER_MERGED_RUN (4 * RUN_BUFFER_SIZE)
#define MIN_MERGE_WIDTH 6

typedef struct SortedTape
{
	LogicalTape *tape;
	int level; /* how many merges its keys have been through */
	SortItem item;
	uint64 *body;
} SortedTape;

struct Sorter
{
	SortOrder order;
	size_t budget;

	SortItem *items;
	size_t count;
	size_t capacity;
	bool is_sorted; /* the items are in order */
	MemoryContext body_memory;
	size_t body_bytes;
	char *chunk;
	size_t chunk_left;

	LogicalTapeSet *tapes;
	List *runs;
};

static SortItem *
allocate_items(size_t count)
{
	return allocate_array(count * sizeof(SortItem));
}

/* An upper bound, so that a small table does not reserve the whole budget. */
static size_t
most_rows(Relation index)
{
	Relation heap = table_open(index->rd_index->indrelid, NoLock);
	size_t blocks = RelationGetNumberOfBlocks(heap);

	table_close(heap, NoLock);
	return blocks * MaxHeapTuplesPerPage;
}

/*
 * key_sort() needs scratch space as large as the items, so they get half of the budget.  The array
 * never grows, because pages that are never touched cost no memory.
 */
Sorter *
sorter_begin_within(Relation index, const SortOrder *order, size_t budget)
{
	Sorter *sorter = palloc(sizeof(Sorter));
	size_t capacity =
		Min(Min(most_rows(index) + MIN_CAPACITY, budget / (2 * sizeof(SortItem))), PG_UINT32_MAX);

	*sorter = (Sorter){
		.order = order != NULL ? *order : (SortOrder){0},
		.budget = budget,
		.items = allocate_items(capacity),
		.capacity = capacity,
		.body_memory =
			AllocSetContextCreate(CurrentMemoryContext, "pmaccel sort", ALLOCSET_DEFAULT_SIZES),
	};
	return sorter;
}

Sorter *
sorter_begin(Relation index, const SortOrder *order)
{
	return sorter_begin_within(index, order, (size_t) maintenance_work_mem * 1024);
}

static inline void
show(const SortItem *item, SortedVisitor visit, void *context)
{
	IndexEntry entry = sort_item_entry(item);

	visit(context, &entry, sort_item_is_alive(item));
}

void
sorter_perform(Sorter *sorter)
{
	SortItem *scratch = allocate_items(sorter->count);

	key_sort(&sorter->order, sorter->items, scratch, sorter->count);
	pfree(scratch);
	sorter->is_sorted = true;
}

static void
drain_memory(Sorter *sorter, SortedVisitor visit, void *context)
{
	if (!sorter->is_sorted)
		sorter_perform(sorter);
	sorter->is_sorted = false;
	for (size_t i = 0; i < sorter->count; i++)
	{
		sort_item_prefetch(&sorter->items[Min(i + PREFETCH_DISTANCE, sorter->count - 1)]);
		show(&sorter->items[i], visit, context);
	}
	sorter->count = 0;
	sorter->body_bytes = 0;
	sorter->chunk_left = 0;
	MemoryContextReset(sorter->body_memory);
}

static void
write_item(void *tape, const IndexEntry *entry, bool alive)
{
	SortItem item = {entry->prefix, sort_tail_of(entry, alive), NULL};

	CHECK_FOR_INTERRUPTS();
	LogicalTapeWrite(tape, &item, offsetof(SortItem, body));
	if (entry->size > 0)
		LogicalTapeWrite(tape, (void *) entry->body, entry->size);
}

static void
read_exactly(const SortedTape *run, void *into, size_t size)
{
	if (LogicalTapeRead(run->tape, into, size) != size)
		elog(ERROR, "unexpected end of a sorted run");
}

static bool
read_item(SortedTape *run)
{
	size_t head_size = offsetof(SortItem, body);

	if (LogicalTapeRead(run->tape, &run->item, head_size) != head_size)
		return false;
	run->item.body = NULL;
	if (sort_item_size(&run->item) > 0)
	{
		read_exactly(run, run->body, sort_item_size(&run->item));
		run->item.body = run->body;
	}
	return true;
}

/* A binaryheap has its greatest element on top, so the comparison is reversed. */
static int
later_run_is_less(Datum a, Datum b, void *order)
{
	return sort_item_compare(order, &((SortedTape *) DatumGetPointer(b))->item,
							 &((SortedTape *) DatumGetPointer(a))->item);
}

/* Merges the runs from number "first" to the last, shows their entries, and frees the runs. */
static void
merge_runs(Sorter *sorter, int first, SortedVisitor visit, void *context)
{
	binaryheap *heap =
		binaryheap_allocate(list_length(sorter->runs) - first, later_run_is_less, &sorter->order);

	for (int i = first; i < list_length(sorter->runs); i++)
	{
		SortedTape *run = list_nth(sorter->runs, i);

		run->body = palloc(SORTER_MAX_BODY);
		if (read_item(run))
			binaryheap_add(heap, PointerGetDatum(run));
	}
	while (!binaryheap_empty(heap))
	{
		SortedTape *run = (SortedTape *) DatumGetPointer(binaryheap_first(heap));

		show(&run->item, visit, context);
		if (read_item(run))
			binaryheap_replace_first(heap, PointerGetDatum(run));
		else
			binaryheap_remove_first(heap);
	}
	binaryheap_free(heap);
	while (list_length(sorter->runs) > first)
	{
		SortedTape *run = llast(sorter->runs);

		LogicalTapeClose(run->tape);
		pfree(run->body);
		pfree(run);
		sorter->runs = list_delete_last(sorter->runs);
	}
}

static void
add_run(Sorter *sorter, LogicalTape *tape, int level)
{
	SortedTape *run = palloc(sizeof(SortedTape));

	*run = (SortedTape){.tape = tape, .level = level};
	LogicalTapeRewindForRead(tape, RUN_BUFFER_SIZE);
	sorter->runs = lappend(sorter->runs, run);
}

/* Writes what is in memory as a run, and merges runs whenever a level has as many as fit. */
static void
spill(Sorter *sorter)
{
	int width = (int) Max(sorter->budget / MEMORY_PER_MERGED_RUN, MIN_MERGE_WIDTH);
	LogicalTape *tape;

	if (sorter->tapes == NULL)
	{
		PrepareTempTablespaces();
		sorter->tapes = LogicalTapeSetCreate(false, NULL, -1);
	}
	tape = LogicalTapeCreate(sorter->tapes);
	drain_memory(sorter, write_item, tape);
	add_run(sorter, tape, 0);
	for (int level = 0;; level++)
	{
		int first = list_length(sorter->runs) - width;

		if (first < 0 || ((SortedTape *) list_nth(sorter->runs, first))->level != level)
			return;
		tape = LogicalTapeCreate(sorter->tapes);
		merge_runs(sorter, first, write_item, tape);
		add_run(sorter, tape, level + 1);
	}
}

/* Copies an entry's body into the current chunk.  A new chunk may first force a spill. */
static const void *
keep_body(Sorter *sorter, const IndexEntry *entry)
{
	size_t size = TYPEALIGN(sizeof(uint64), entry->size);

	if (size > SORTER_MAX_BODY)
		elog(ERROR, "an entry of %u bytes is too large to sort", entry->size);
	if (size > sorter->chunk_left)
	{
		if (sorter->count > 0 &&
			sorter->body_bytes + BODY_CHUNK_SIZE + 2 * sizeof(SortItem) * sorter->count >
				sorter->budget)
			spill(sorter);
		sorter->chunk = MemoryContextAlloc(sorter->body_memory, BODY_CHUNK_SIZE);
		sorter->chunk_left = BODY_CHUNK_SIZE;
		sorter->body_bytes += BODY_CHUNK_SIZE;
	}
	sorter->chunk += size;
	sorter->chunk_left -= size;
	return memcpy(sorter->chunk - size, entry->body, entry->size);
}

void
sorter_add(Sorter *sorter, const IndexEntry *entry, bool alive)
{
	const void *body;

	if (sorter->count == sorter->capacity)
		spill(sorter);
	body = entry->size > 0 ? keep_body(sorter, entry) : NULL;
	sorter->items[sorter->count++] = (SortItem){entry->prefix, sort_tail_of(entry, alive), body};
}

void
sorter_drain(Sorter *sorter, SortedVisitor visit, void *context)
{
	if (sorter->tapes == NULL)
	{
		drain_memory(sorter, visit, context);
		return;
	}
	spill(sorter);
	pfree(sorter->items);
	merge_runs(sorter, 0, visit, context);
	LogicalTapeSetClose(sorter->tapes);
}
