/*
 * The batches of inserted entries; see batch.h.
 *
 * A batch belongs to one backend, which takes its LWLock for each entry.  The lock order is: an
 * epoch, a unique key's lock, a batch's lock, the metapage.  If no batch is free, a statement logs
 * each entry at once.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/shmem.h"
#include "utils/resowner.h"

#include "am/log/append.h"
#include "am/log/batch.h"
#include "common/compat.h"
#include "common/shared.h"

#define BATCHES 256
#define BATCH_SIZE 4096

/* So that one statement on many partitions leaves some for others. */
#define MOST_OWN_BATCHES 64

/* A statement takes a batch after so many entries, and tries again as often if none is free. */
#define ENTRIES_BEFORE_BATCH 2
#define ENTRIES_BETWEEN_TRIES 64

StaticAssertDecl(BATCHES <= POOL_LOCK_STRIPES, "each batch has a lock of its own");

typedef struct Batch
{
	_Alignas(CACHE_LINE) _Atomic bool is_taken;
	RelFileLocator storage;
	Chunk chunk;
	char bytes[BATCH_SIZE];
} Batch;

typedef struct OwnBatch
{
	Batch *batch; /* NULL if this is unused */
	Oid index;
	SubTransactionId subtransaction;
	LogWriter *writer; /* NULL once the statement's memory is gone */
} OwnBatch;

static Batch *batches;
static OwnBatch own_batches[MOST_OWN_BATCHES];
static int own_count;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static LWLock *
lock_batch(const Batch *batch)
{
	LWLock *lock = shared_lock(LOCK_LOG_BATCH, batch - batches);

	LWLockAcquire(lock, LW_EXCLUSIVE);
	return lock;
}

static bool
is_for(const Batch *batch, Relation index)
{
	return memcmp(&batch->storage, &relation_locator(index), sizeof(RelFileLocator)) == 0;
}

static void
flush_batch(Batch *batch, Relation index)
{
	LWLock *lock = lock_batch(batch);

	if (batch->chunk.count > 0 && is_for(batch, index))
		log_append(index, LOG_TAIL, &batch->chunk);
	LWLockRelease(lock);
}

void
log_batches_flush(Relation index)
{
	/* Temporary storage is numbered apart, and so could be mistaken for another's. */
	for (int i = 0; i < BATCHES && !RelationUsesLocalBuffers(index); i++)
		if (batches[i].is_taken)
			flush_batch(&batches[i], index);
}

/*
 * The executor unlocks an index just before our last flush, and ALTER INDEX SET TABLESPACE could
 * then copy the log without the batch.  So we hold that lock once more.  It belongs to the whole
 * transaction, since the flush may run under another resource owner.
 */
static void
as_transaction(void (*act)(Oid relation, LOCKMODE mode), Oid index)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	act(index, RowExclusiveLock);
	CurrentResourceOwner = caller;
}

static Batch *
find_free_batch(void)
{
	for (int i = 0; i < BATCHES; i++)
	{
		Batch *batch = &batches[(MyProcNumber + i) % BATCHES];

		if (!batch->is_taken && !atomic_exchange(&batch->is_taken, true))
			return batch;
	}
	return NULL;
}

static void
take_batch(LogWriter *writer, Relation index)
{
	OwnBatch *own = own_batches;
	LWLock *lock;

	if (own_count == MOST_OWN_BATCHES || RelationUsesLocalBuffers(index))
		return;
	while (own->batch != NULL)
		own++;
	*own = (OwnBatch){find_free_batch(), RelationGetRelid(index), GetCurrentSubTransactionId(),
					  writer};
	if (own->batch == NULL)
		return;
	own_count++;
	writer->batch = own;
	lock = lock_batch(own->batch);
	own->batch->storage = relation_locator(index);
	own->batch->chunk = chunk_begin(CHUNK_ENTRIES, own->batch->bytes, BATCH_SIZE);
	LWLockRelease(lock);
	as_transaction(LockRelationOid, own->index);
}

static void
drop_batch(OwnBatch *own)
{
	LWLock *lock = lock_batch(own->batch);

	own->batch->chunk.count = 0;
	own->batch->is_taken = false;
	LWLockRelease(lock);
	if (own->writer != NULL)
		own->writer->batch = NULL;
	own->batch = NULL;
	own_count--;
}

/* If the statement's memory has outlived it, this transaction may have dropped the index since. */
static void
finish_batch(OwnBatch *own)
{
	Relation index = try_relation_open(own->index, NoLock);

	if (index != NULL)
	{
		flush_batch(own->batch, index);
		relation_close(index, NoLock);
	}
	drop_batch(own);
	as_transaction(UnlockRelationOid, own->index);
}

void
log_batches_drop(Relation index)
{
	for (int i = 0; i < MOST_OWN_BATCHES && own_count > 0; i++)
		if (own_batches[i].batch != NULL && own_batches[i].index == RelationGetRelid(index) &&
			is_for(own_batches[i].batch, index))
			drop_batch(&own_batches[i]);
}

/* Before version 17, the end of its memory is all that tells an index of a statement's end. */
static void
end_writer(void *argument)
{
	OwnBatch *own = ((LogWriter *) argument)->batch;

	if (own == NULL)
		return;
	own->writer = NULL;
	if (IsTransactionState())
		finish_batch(own);
}

void
log_writer_begin(LogWriter *writer, MemoryContext statement)
{
	*writer = (LogWriter){.at_end = {.func = end_writer, .arg = writer}};
	MemoryContextRegisterResetCallback(statement, &writer->at_end);
}

void
log_writer_prepare(LogWriter *writer, Relation index)
{
	if (writer->batch == NULL && writer->unbatched % ENTRIES_BETWEEN_TRIES == ENTRIES_BEFORE_BATCH)
		take_batch(writer, index);
}

static void
write_at_once(Relation index, const IndexEntry *entries, uint32 count, uint32 size)
{
	Chunk chunk = chunk_begin(CHUNK_ENTRIES, palloc(size), size);

	for (uint32 i = 0; i < count; i++)
		chunk_add(&chunk, &entries[i], true);
	log_append(index, LOG_TAIL, &chunk);
	pfree(chunk.bytes);
}

void
log_write(LogWriter *writer, Relation index, const IndexEntry *entries, uint32 count)
{
	uint32 size = 0;
	uint32 largest = 0;
	Batch *batch;
	LWLock *lock;

	for (uint32 i = 0; i < count; i++)
	{
		size += chunk_size_for(&entries[i]);
		largest = Max(largest, chunk_size_for(&entries[i]));
	}
	if (writer->batch == NULL || largest > BATCH_SIZE)
	{
		write_at_once(index, entries, count, size);
		writer->unbatched++;
		return;
	}
	batch = writer->batch->batch;
	lock = lock_batch(batch);
	for (uint32 i = 0; i < count; i++)
	{
		if (!chunk_has_room(&batch->chunk, &entries[i]))
			log_append(index, LOG_TAIL, &batch->chunk);
		chunk_add(&batch->chunk, &entries[i], true);
	}
	LWLockRelease(lock);
}

/* A subtransaction's own come after it in the numbering. */
static void
drop_batches_from(SubTransactionId first)
{
	for (int i = 0; i < MOST_OWN_BATCHES && own_count > 0; i++)
		if (own_batches[i].batch != NULL && own_batches[i].subtransaction >= first)
			drop_batch(&own_batches[i]);
}

void
log_batches_finish(void)
{
	for (int i = 0; i < MOST_OWN_BATCHES && own_count > 0; i++)
		if (own_batches[i].batch != NULL)
			finish_batch(&own_batches[i]);
}

/* The validation of a concurrent build keeps its memory until after it has committed. */
static void
on_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_ABORT)
		drop_batches_from(TopSubTransactionId);
	else if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		log_batches_finish();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		drop_batches_from(own);
}

static void
request_memory(void)
{
	next_request_hook();
	RequestAddinShmemSpace(BATCHES * sizeof(Batch));
}

static void
start_memory(void)
{
	bool found;

	next_startup_hook();
	batches = ShmemInitStruct("pmaccel batches", BATCHES * sizeof(Batch), &found);
	memset(batches, 0, BATCHES * sizeof(Batch));
}

void
log_batches_init(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_memory;
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
