/*
 * Exports a Store's records to the other processes of a parallel plan, and imports theirs.
 * shared.c is the only caller.
 *
 * An export is a chain of compressed pieces.  It begins in the query's shared memory, and goes on
 * in a file when that has had its share.  An index gives the first piece for each 1,024th of the
 * hashes, so that a range can be read without the rest.
 */
#include "postgres.h"

#include <fcntl.h>
#include <math.h>

#include "access/parallel.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "agg/fast/exchange.h"

#define INDEX_BITS 10
#define INDEX_SIZE (1 << INDEX_BITS)

/* Exports may take this part of the Store's memory, and an import's batch takes half. */
#define MEMORY_DIVISOR 4
/* Containers often allow only 64 MB of shared memory in all, and fail the query beyond that. */
#define MOST_SHARED_MEMORY ((size_t) 8 << 20)

/* A range is meant to fill this much of the batch, so that it is grouped by one sort. */
#define PLANNED_FILL 0.7
/* There are at least so many ranges for each process, if each then has so many records. */
#define RANGES_PER_PROCESS 4
#define LEAST_RANGE_RECORDS 1024

/* Zero means none.  An odd value is twice an offset in the file plus one, an even one in memory. */
typedef uint64 Address;

typedef struct PieceHeader
{
	Address next;
	uint64 first_hash;
	uint64 size; /* of the data, which follows */
} PieceHeader;

typedef struct Export
{
	uint64 records;
	bool may_spill;
	bool compares_keys;
	Address end_of_file;
	Address index[INDEX_SIZE]; /* the first piece that has hashes of this part, or of a later one */
} Export;

struct SharedExchange
{
	int processes;
	pg_atomic_uint32 claimed_ranges;
	Export exports[FLEXIBLE_ARRAY_MEMBER];
};

/* An export while it is being written. */
typedef struct Writer
{
	Exchange *exchange;
	Storage *storage;
	dsa_area *area;
	size_t memory_limit;
	PieceHeader *last_in_memory;
	BufFile *file;
} Writer;

size_t
exchange_size(int processes)
{
	return MAXALIGN(offsetof(SharedExchange, exports) + processes * sizeof(Export));
}

void
exchange_create(SharedExchange *shared, int processes)
{
	memset(shared, 0, exchange_size(processes));
	shared->processes = processes;
	pg_atomic_init_u32(&shared->claimed_ranges, 0);
}

static inline bool
is_in_file(Address address)
{
	return (address & 1) != 0;
}

static inline int
part_of(uint64 hash)
{
	return (int) (hash >> (64 - INDEX_BITS));
}

static BufFile *
open_file(const Exchange *exchange, int process, bool creates)
{
	MemoryContext outer = MemoryContextSwitchTo(exchange->memory);
	char name[MAXPGPATH];
	BufFile *file;

	snprintf(name, sizeof(name), "cbt%d.p%d", exchange->number, process);
	file = creates ? BufFileCreateFileSet(&exchange->file_set->fs, name)
				   : BufFileOpenFileSet(&exchange->file_set->fs, name, O_RDONLY, false);
	MemoryContextSwitchTo(outer);
	return file;
}

static Address
write_to_file(Writer *writer, PieceHeader header, const void *data)
{
	uint64 offset = writer->storage->exported_disk;

	if (writer->file == NULL)
		writer->file = open_file(writer->exchange, ParallelWorkerNumber + 1, true);
	writer->storage->exported_disk += sizeof(header) + header.size;
	header.next = writer->storage->exported_disk << 1 | 1;
	BufFileWrite(writer->file, &header, sizeof(header));
	BufFileWrite(writer->file, unconstify(void *, data), header.size);
	return offset << 1 | 1;
}

static Address
write_piece(Writer *writer, const CbtPiece *piece)
{
	PieceHeader header = {.first_hash = piece->first_hash, .size = piece->size};
	PieceHeader *previous = writer->last_in_memory;
	size_t size = sizeof(header) + piece->size;
	Address address;

	if (writer->file != NULL || writer->storage->exported_memory + size > writer->memory_limit)
	{
		address = write_to_file(writer, header, piece->data);
		writer->last_in_memory = NULL;
	}
	else
	{
		dsa_pointer pointer = dsa_allocate_extended(writer->area, size, DSA_ALLOC_HUGE);

		address = (Address) pointer << 1;
		writer->last_in_memory = dsa_get_address(writer->area, pointer);
		*writer->last_in_memory = header;
		memcpy(writer->last_in_memory + 1, piece->data, piece->size);
		writer->storage->exported_memory += size;
		storage_note_memory(writer->storage, 0);
	}
	if (previous != NULL)
		previous->next = address;
	return address;
}

/*
 * Like the tree, an export needs no file where the stock plan would have had none.  But past a few
 * megabytes a file is the safer place, unless temp_file_limit might refuse it.
 */
static size_t
shared_memory_limit(const Store *store)
{
	if (cbt_may_spill(store->tree))
		return Min(store->shape.memory_limit / MEMORY_DIVISOR, MOST_SHARED_MEMORY);
	return temp_file_limit >= 0 ? SIZE_MAX : MOST_SHARED_MEMORY;
}

void
exchange_export(Exchange *exchange, Store *store, dsa_area *area)
{
	Export *export = &exchange->shared->exports[ParallelWorkerNumber + 1];
	Writer writer = {.exchange = exchange,
					 .storage = &store->storage,
					 .area = area,
					 .memory_limit = shared_memory_limit(store)};
	int indexed = 0;
	CbtPiece piece;

	while (cbt_export(store->tree, &piece))
	{
		Address address = write_piece(&writer, &piece);

		while (indexed <= part_of(piece.last_hash))
			export->index[indexed++] = address;
		export->records += piece.records;
	}
	export->may_spill = cbt_may_spill(store->tree);
	export->compares_keys = store->host.same_key != NULL;
	if (writer.file == NULL)
		return;
	export->end_of_file = store->storage.exported_disk << 1 | 1;
	BufFileClose(writer.file);
}

static void
read_exactly(Store *store, BufFile *file, void *data, size_t size)
{
	if (BufFileRead(file, data, size) != size)
		store->host.damaged(store);
}

/* Returns a piece's header, which its data follows. */
static const PieceHeader *
read_from_file(Exchange *exchange, Store *store, int process, uint64 offset)
{
	PieceHeader header;
	size_t size;

	if (exchange->files == NULL)
		exchange->files = MemoryContextAllocZero(exchange->memory,
												 exchange->shared->processes * sizeof(BufFile *));
	if (exchange->files[process] == NULL)
		exchange->files[process] = open_file(exchange, process, false);
	if (BufFileSeek(exchange->files[process], 0, (off_t) offset, SEEK_SET) != 0)
		store->host.damaged(store);
	read_exactly(store, exchange->files[process], &header, sizeof(header));
	size = sizeof(header) + header.size;
	if (size > exchange->piece_room)
	{
		if (exchange->piece != NULL)
			pfree(exchange->piece);
		exchange->piece_room = size + size / 2;
		exchange->piece = MemoryContextAllocHuge(exchange->memory, exchange->piece_room);
	}
	read_exactly(store, exchange->files[process], exchange->piece + sizeof(header), header.size);
	return memcpy(exchange->piece, &header, sizeof(header));
}

static void
import_from(Exchange *exchange, Store *store, dsa_area *area, int process, uint64 low, uint64 high)
{
	const Export *export = &exchange->shared->exports[process];
	Address address = export->index[part_of(low)];

	while (address != 0 && address != export->end_of_file)
	{
		const PieceHeader *header = is_in_file(address)
										? read_from_file(exchange, store, process, address >> 1)
										: dsa_get_address(area, address >> 1);

		if (header->first_hash > high)
			return;
		cbt_import(store->tree, header + 1);
		address = header->next;
	}
}

/* Every process must come to the same number, so it depends only on what they all share. */
static uint32
count_ranges(const Exchange *exchange, const Store *store, double records)
{
	double to_fit = ceil(records / (PLANNED_FILL * cbt_limits(&store->shape).batch_records));
	double to_share =
		Min(exchange->shared->processes * RANGES_PER_PROCESS, ceil(records / LEAST_RANGE_RECORDS));

	return (uint32) Min(Max(to_fit, to_share), INDEX_SIZE);
}

bool
exchange_import(Exchange *exchange, Store *store, dsa_area *area)
{
	SharedExchange *shared = exchange->shared;
	uint64 range = pg_atomic_fetch_add_u32(&shared->claimed_ranges, 1);
	double records = 0;
	bool may_spill = false;
	uint32 ranges;
	uint64 low;
	uint64 high;

	for (int i = 0; i < shared->processes; i++)
	{
		records += (double) shared->exports[i].records;
		may_spill |= shared->exports[i].may_spill;
		if (shared->exports[i].compares_keys)
			store_expect_null_key(store);
	}
	ranges = count_ranges(exchange, store, records);
	if (range >= ranges)
	{
		exchange_leave(exchange);
		return false;
	}

	/* For the last range the shift wraps to zero, so that "high" is the greatest hash. */
	low = range * INDEX_SIZE / ranges << (64 - INDEX_BITS);
	high = ((range + 1) * INDEX_SIZE / ranges << (64 - INDEX_BITS)) - 1;
	cbt_restart(store->tree, low, high, records / ranges, may_spill);
	for (int i = 0; i < shared->processes; i++)
		import_from(exchange, store, area, i, low, high);
	return true;
}

void
exchange_leave(Exchange *exchange)
{
	if (exchange->files == NULL)
		return;
	for (int i = 0; i < exchange->shared->processes; i++)
		if (exchange->files[i] != NULL)
			BufFileClose(exchange->files[i]);
	pfree(exchange->files);
	exchange->files = NULL;
}

void
exchange_rewind(SharedExchange *shared)
{
	pg_atomic_write_u32(&shared->claimed_ranges, 0);
}

void
exchange_clear(SharedExchange *shared, dsa_area *area)
{
	for (int i = 0; i < shared->processes; i++)
	{
		for (Address address = shared->exports[i].index[0]; address != 0 && !is_in_file(address);)
		{
			dsa_pointer pointer = address >> 1;

			address = ((PieceHeader *) dsa_get_address(area, pointer))->next;
			dsa_free(area, pointer);
		}
	}
	exchange_create(shared, shared->processes);
}
