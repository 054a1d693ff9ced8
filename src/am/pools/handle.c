/*
 * This backend's table of handles, the epoch that it is in, and the errors that a pool's failures
 * become.  Nothing here repairs a pool: a damaged one is only marked, and a worker is asked for.
 */
#include "postgres.h"

#include <time.h>

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "am/pools/bus_error.h"
#include "am/pools/handle.h"
#include "common/settings.h"
#include "common/worker_requests.h"
#include "pmem/seal.h"

/*
 * handle_get() remembers its results by file number, which spares most lookups.  The indexes of a
 * table tend to have numbers that are close together, and so get different places.
 */
#define RECENT_HANDLES 64

/* Not the handle itself: dynahash touches 32 entries at once, which would slow a first lookup. */
typedef struct HandleEntry
{
	PoolName name;
	IndexHandle *handle;
} HandleEntry;

static HTAB *handles;
static IndexHandle *recent[RECENT_HANDLES];
static uint32 collected_at_generation;
static bool has_temporary;
static bool catalogs_changed;

/* The epoch that this backend is in.  It has one slot in the epoch table, so epochs cannot nest. */
static struct
{
	IndexHandle *handle;
	Relation index;
	int nest_level;
} active;

static void
note_catalog_change(Datum unused, Oid relation)
{
	catalogs_changed = true;
}

static IndexHandle *
find_or_add(const PoolName *name)
{
	const HandleEntry *found;
	IndexHandle *handle;

	if (handles == NULL)
	{
		HASHCTL layout = {.keysize = sizeof(PoolName), .entrysize = sizeof(HandleEntry)};

		shared_require();
		handles = hash_create("pmaccel handles", 16, &layout, HASH_ELEM | HASH_BLOBS);
		bus_errors_catch();
		CacheRegisterRelcacheCallback(note_catalog_change, 0);
	}
	found = hash_search(handles, name, HASH_FIND, NULL);
	if (found != NULL)
		return found->handle;
	handle = MemoryContextAlloc(TopMemoryContext, sizeof(IndexHandle));
	*handle = (IndexHandle){.name = *name, .tag = pool_name_tag(name)};
	handle->pool = (Pool){.host = shared_host(), .tag = handle->tag};
	handle->index.pool = &handle->pool;
	((HandleEntry *) hash_search(handles, name, HASH_ENTER, NULL))->handle = handle;
	has_temporary |= name->temporary;
	return handle;
}

/*
 * Fills in the method and the shape of the keys.  A command such as ALTER COLUMN TYPE can give the
 * same storage to a new index, and then we come here again.  The old shape is not freed, because a
 * scan of this transaction may still point to it.
 */
static void
describe(IndexHandle *handle, Relation index)
{
	MemoryContext caller;

	if (handle->memory == NULL)
		handle->memory =
			AllocSetContextCreate(TopMemoryContext, "pmaccel index", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(handle->memory);
	handle->index_oid = InvalidOid;
	handle_forget_pool(handle);
	handle->method = method_of(index);
	handle->index.shape = handle->method->make_shape(index);
	handle->index_oid = RelationGetRelid(index);
	MemoryContextSwitchTo(caller);
}

IndexHandle *
handle_get(Relation index)
{
	PoolName name = pool_name_of(relation_locator(index), RelationUsesLocalBuffers(index));
	IndexHandle *handle = recent[name.file % RECENT_HANDLES];

	if (handle == NULL || memcmp(&handle->name, &name, sizeof(name)) != 0)
		recent[name.file % RECENT_HANDLES] = handle = find_or_add(&name);
	if (unlikely(handle->index_oid != RelationGetRelid(index)))
		describe(handle, index);
	return handle;
}

IndexHandle *
handle_mapping(const void *address)
{
	HASH_SEQ_STATUS position;
	const HandleEntry *entry;

	hash_seq_init(&position, handles);
	while ((entry = hash_seq_search(&position)) != NULL)
		if (pool_contains(&entry->handle->pool, address))
		{
			hash_seq_term(&position);
			return entry->handle;
		}
	return NULL;
}

void
handle_begin(IndexHandle *handle, Relation index)
{
	if (unlikely(active.handle != NULL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use index \"%s\" while comparing the keys of index \"%s\"",
					   RelationGetRelationName(index), RelationGetRelationName(active.index)));
	active.handle = handle;
	active.index = index;
	active.nest_level = GetCurrentTransactionNestLevel();
	pool_enter(&handle->pool);
}

void
handle_end(IndexHandle *handle, Relation index, PoolStatus status)
{
	if (unlikely(status != POOL_OK))
		handle_raise(handle, index, status);
	Assert(active.handle == handle);
	pool_leave(&handle->pool);
	active.handle = NULL;
}

bool
handle_try_end(IndexHandle *handle, Relation index, PoolStatus status)
{
	bool is_gone = unlikely(status == POOL_DAMAGED) && !pool_is_linked(&handle->pool);

	if (is_gone)
		shared_advance_generation(handle->tag);
	handle_end(handle, index, is_gone ? POOL_OK : status);
	return !is_gone;
}

static inline bool
go_on_if(bool is_usable, IndexHandle *handle, Relation index)
{
	if (likely(is_usable))
		pool_watch_folios(&handle->pool);
	else
		handle_end(handle, index, POOL_OK);
	return is_usable;
}

/*
 * Enter the epoch before checking the generation.  A process that advances the generation then
 * either is seen here, or sees our epoch and waits for us in shared_drain().  Both sides use
 * sequentially consistent operations, so they cannot both miss each other.
 */
bool
handle_try_begin(IndexHandle *handle, Relation index)
{
	handle_begin(handle, index);
	return go_on_if(handle_is_current(handle), handle, index);
}

bool
handle_try_begin_open(IndexHandle *handle, Relation index)
{
	handle_begin(handle, index);
	return go_on_if(handle->mode >= MODE_FOLLOWING && handle_knows_mode(handle), handle, index);
}

void
handle_note_write(IndexHandle *handle)
{
	PoolUse *use = pool_use(&handle->pool);
	uint32 now = (uint32) time(NULL);

	Assert(handle_in_epoch(handle));
	seal_break(&handle->pool);

	/*
	 * Storing only once a second keeps writers from fighting over the cache line.  That writer also
	 * looks whether another program has read the pool into large folios meanwhile.
	 */
	if (use->last_write != now || handle->pool.folios.is_new)
	{
		use->last_write = now;
		folios_suspect(&handle->pool, FOLIO_GLANCE);
	}
	handle->pool.folios.has_written = true;
	pool_watch_folios(&handle->pool);
	pool_choose_flusher(&handle->pool, setting_always_flush);
}

/*
 * Marks the pool as damaged in its header, so that no process trusts it again, even after a
 * restart.
 */
static void
condemn(IndexHandle *handle)
{
	/*
	 * Once a pool is removed, its blocks are given back to the file system.  A store into our
	 * mapping could then raise SIGBUS on a full disk.
	 */
	if (handle->pool.base != NULL && pool_is_linked(&handle->pool))
	{
		pool_header(&handle->pool)->condemned = 1;
		pool_sync_header(&handle->pool);
	}
	shared_advance_generation(handle->tag);
	launcher_request_visit(false);
}

void
handle_condemn(IndexHandle *handle, Relation index)
{
	ereport(LOG, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("pmaccel has taken the pool of index \"%s\" out of use: %s",
				   RelationGetRelationName(index), handle->pool.fault),
			errhidestmt(true), errhidecontext(true));
	condemn(handle);
}

bool
handle_end_or_condemn(IndexHandle *handle, Relation index, PoolStatus status)
{
	handle_end(handle, index, status == POOL_SYSTEM_ERROR ? status : POOL_OK);
	if (status != POOL_OK)
		handle_condemn(handle, index);
	return status == POOL_OK;
}

void
handle_raise(IndexHandle *handle, Relation index, PoolStatus status)
{
	const char *name = RelationGetRelationName(index);
	const char *fault = pstrdup(handle->pool.fault);

	errno = handle->pool.fault_errno;
	if (status == POOL_SYSTEM_ERROR && errno_is_shortage(errno))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("%s: %m", fault),
				errdetail("The file holds index \"%s\".", name),
				errhint("Check the server's limits on memory, address space and open files."));
	if (status == POOL_SYSTEM_ERROR)
		ereport(
			ERROR, errcode_for_file_access(), errmsg("%s: %m", fault),
			errdetail("The file holds index \"%s\".", name),
			errhint(
				"Check that the server can write to pmaccel.pool_directory, and that there is room."));
	if (status == POOL_REJECTED && handle->method->raise_rejection != NULL)
		handle->method->raise_rejection(index, fault);
	if (status == POOL_REJECTED)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("%s", fault),
				errdetail("The index is \"%s\".", name));
	condemn(handle);
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" is damaged: %s", name, fault),
			errdetail("Its pool has been taken out of use, and will be rebuilt from its log."));
}

void
handle_raise_damage(const char *what)
{
	if (active.handle == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("%s", what));
	handle_raise(active.handle, active.index,
				 pool_fail(&active.handle->pool, POOL_DAMAGED, "%s", what));
}

bool
handle_in_epoch(const IndexHandle *handle)
{
	return handle != NULL ? active.handle == handle : active.handle != NULL;
}

void
handles_abort(void)
{
	if (active.handle != NULL && GetCurrentTransactionNestLevel() <= active.nest_level)
		handle_end(active.handle, NULL, POOL_OK);
}

void
handle_close(IndexHandle *handle)
{
	File file = handle->temporary_file;

	handle_forget_pool(handle);
	handle->building = false;
	handle->index.crew = NULL;
	handle->temporary_file = 0;
	pool_close(&handle->pool);
	if (file != 0)
		FileClose(file);
}

static void
forget_if(bool (*is_gone)(IndexHandle *handle))
{
	HASH_SEQ_STATUS position;
	const HandleEntry *entry;

	memset(recent, 0, sizeof(recent));
	hash_seq_init(&position, handles);
	while ((entry = hash_seq_search(&position)) != NULL)
	{
		IndexHandle *handle = entry->handle;

		if (!is_gone(handle))
			continue;
		handle_close(handle);
		if (handle->memory != NULL)
			MemoryContextDelete(handle->memory);
		hash_search(handles, &handle->name, HASH_REMOVE, NULL);
		pfree(handle);
	}
}

static bool
temporary_index_is_gone(IndexHandle *handle)
{
	HeapTuple row;
	bool gone;

	if (!handle->name.temporary)
		return false;
	row = SearchSysCache1(RELOID, ObjectIdGetDatum(handle->index_oid));
	gone = row == NULL || ((Form_pg_class) GETSTRUCT(row))->relfilenode != handle->name.file;
	if (row != NULL)
		ReleaseSysCache(row);
	has_temporary |= !gone;
	return gone;
}

void
handles_collect_temporary(void)
{
	if (!has_temporary || !catalogs_changed)
		return;
	has_temporary = false;
	catalogs_changed = false;
	forget_if(temporary_index_is_gone);
}

static bool
pool_is_gone(IndexHandle *handle)
{
	return !handle->name.temporary && !handle_is_current(handle) &&
		   (handle->pool.base == NULL || !pool_is_linked(&handle->pool));
}

void
handles_collect(void)
{
	/* Every removal of a pool advances any_generation, so most transactions stop at this test. */
	if (handles == NULL || collected_at_generation == shared->any_generation)
		return;
	collected_at_generation = shared->any_generation;
	forget_if(pool_is_gone);
}
