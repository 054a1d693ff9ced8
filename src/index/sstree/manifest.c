/*
 * A manifest is replaced, never edited, so a reader that has loaded the root sees every record
 * exactly once, whatever is packed or merged meanwhile.
 */
#include "index/sstree/manifest.h"

#include <stdlib.h>

#include "index/sstree/geometry.h"

#define FIRST_LIST_CAPACITY 8

void
ss_packs_add(const Pool *pool, PackList *list, const Pack *pack)
{
	if (list->count == list->capacity)
	{
		PackList larger = {.count = list->count, .capacity = list->count * 2 + FIRST_LIST_CAPACITY};

		larger.packs = pool->host->allocate(larger.capacity * sizeof(Pack));
		if (list->count > 0)
			memcpy(larger.packs, list->packs, list->count * sizeof(Pack));
		ss_packs_release(pool, list);
		*list = larger;
	}
	list->packs[list->count++] = *pack;
}

void
ss_packs_release(const Pool *pool, PackList *list)
{
	if (list->packs != NULL)
		pool->host->release(list->packs);
	*list = (PackList){0};
}

static uint64_t
manifest_size(uint64_t pack_count)
{
	return sizeof(Manifest) + pack_count * sizeof(Pack);
}

static uint64_t
manifest_checksum(const Manifest *manifest, uint32_t pack_count)
{
	size_t start = offsetof(Manifest, pack_count);

	return mix_bytes(0, (const char *) manifest + start, manifest_size(pack_count) - start);
}

PoolStatus
ss_manifest_read(Pool *pool, ManifestView *view)
{
	view->offset = pool_root(pool, ROOT_MANIFEST);
	if (view->offset % POOL_UNIT != 0)
		return pool_fail(pool, POOL_DAMAGED, "the manifest is out of place");
	view->stored = pool_at(pool, view->offset, sizeof(Manifest));
	if (view->stored == NULL)
		return pool_failure(pool);
	view->pack_count = view->stored->pack_count;
	view->size = ss_block_size(manifest_size(view->pack_count));
	view->stored = pool_at(pool, view->offset, view->size);
	return view->stored == NULL ? pool_failure(pool) : POOL_OK;
}

PoolStatus
ss_manifest_read_checked(Pool *pool, ManifestView *view)
{
	POOL_TRY(ss_manifest_read(pool, view));
	if (view->stored->checksum != manifest_checksum(view->stored, view->pack_count))
		return pool_fail(pool, POOL_DAMAGED, "the manifest fails its checksum");
	return POOL_OK;
}

/* Removed records count, so that no insert depends on a removal that is not yet durable. */
PoolStatus
ss_manifest_dimensions(PoolIndex *index, const ManifestView *view, uint32_t *dimensions)
{
	ChainCursor buffer = buffer_cursor(index->pool, view);
	Record record;

	*dimensions = view->stored->dimensions;
	while (*dimensions == 0 && chain_next_record(&buffer, &record))
		*dimensions = entry_dimensions(shape_of(index), &record.entry);
	if (*dimensions > SSTREE_MAX_DIMENSIONS)
		return pool_fail(index->pool, POOL_DAMAGED, "a vector has an impossible length");
	return buffer.status;
}

bool
ss_packs_include(const PackList *list, const Pack *pack)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (list->packs[i].records == pack->records)
			return true;
	return false;
}

static int
compare_packs(const void *left, const void *right)
{
	const Pack *a = left;
	const Pack *b = right;

	if (a->bytes != b->bytes)
		return a->bytes > b->bytes ? -1 : 1;
	return (a->records > b->records) - (a->records < b->records);
}

/* Returns the last id given. */
static uint64_t
list_new_packs(Pool *pool, const ManifestView *old, const Revision *revision, PackList *list)
{
	uint64_t last_id = old->stored != NULL ? old->stored->last_id : 0;

	for (uint32_t i = 0; i < old->pack_count; i++)
		if (!ss_packs_include(&revision->dropped, &old->stored->packs[i]))
			ss_packs_add(pool, list, &old->stored->packs[i]);
	for (uint32_t i = 0; i < revision->added.count; i++)
	{
		ss_packs_add(pool, list, &revision->added.packs[i]);
		list->packs[list->count - 1].id = ++last_id;
	}
	if (list->count > 1)
		qsort(list->packs, list->count, sizeof(Pack), compare_packs);
	return last_id;
}

/* Fills in all but the buffer. */
static PoolStatus
draft(Pool *pool, const Revision *revision, const PackList *list, uint64_t last_id,
	  ManifestView *view)
{
	Manifest *manifest;

	view->pack_count = list->count;
	view->size = ss_block_size(manifest_size(list->count));
	ss_chain_ask_for_spare(pool, list->count > 0 ? list->packs[0].bytes : 0);
	POOL_TRY(pool_allocate_for(pool, revision->purpose, view->size, &view->offset));
	manifest = view->stored = pool_at(pool, view->offset, view->size);
	if (manifest == NULL)
		return pool_failure(pool);
	manifest->pack_count = list->count;
	manifest->last_id = last_id;
	manifest->basis = 0;
	manifest->declared = revision->declared;
	manifest->dimensions = revision->declared ? revision->dimensions : 0;
	for (uint32_t i = 0; i < list->count; i++)
	{
		manifest->packs[i] = list->packs[i];
		if (list->packs[i].projected)
			manifest->basis = revision->basis;
		if (list->packs[i].dimensions == revision->dimensions)
			manifest->dimensions = revision->dimensions;
	}
	manifest->checksum = manifest_checksum(manifest, list->count);
	return POOL_OK;
}

/* The link leads to what is left of the buffer; an insert may set it until we hold the lock. */
static void
commit(Pool *pool, const ManifestView *view, const _Atomic PoolOffset *link)
{
	_Atomic uint64_t *words = pool_header(pool)->live.words;

	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	view->stored->buffer = link != NULL ? atomic_load(link) : 0;
	pool_persist(pool, view->stored, manifest_size(view->pack_count));

	/* A crash before this leaves the old packs and buffer, and one after it the new. */
	pool_commit_root(pool, ROOT_MANIFEST, view->offset);
	words[LIVE_BUFFER_TAIL] = 0;
	words[LIVE_FROZEN_PAGE] = 0;
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
	ss_scrap_forget(pool);
}

static PoolStatus
free_superseded(Pool *pool, const ManifestView *old, const Revision *revision, PoolOffset basis)
{
	if (old->stored->basis != basis)
		POOL_TRY(ss_chain_free(chain_cursor(pool, old->stored->basis)));
	for (uint32_t i = 0; i < revision->dropped.count; i++)
	{
		POOL_TRY(ss_chain_free_before(chain_cursor(pool, revision->dropped.packs[i].records),
									  revision->first_kept));
		POOL_TRY(ss_chain_free(chain_cursor(pool, revision->dropped.packs[i].nodes)));
	}
	if (revision->last_packed != 0)
	{
		ChainCursor packed = buffer_cursor(pool, old);

		packed.last = revision->last_packed;
		POOL_TRY(ss_chain_free(packed));
	}
	return pool_free(pool, old->offset, old->size);
}

PoolStatus
ss_manifest_revise(Pool *pool, const Revision *revision)
{
	const _Atomic PoolOffset *link = NULL;
	ManifestView old = {0};
	ManifestView new = {0};
	PackList list = {0};
	PoolStatus status;
	uint64_t last_id;

	if (pool_root(pool, ROOT_MANIFEST) != 0)
	{
		POOL_TRY(ss_manifest_read_checked(pool, &old));
		link = &old.stored->buffer;
	}
	if (revision->last_packed != 0)
		link = &((const ChainPage *) (pool->base + revision->last_packed))->next;
	last_id = list_new_packs(pool, &old, revision, &list);
	status = draft(pool, revision, &list, last_id, &new);
	ss_packs_release(pool, &list);
	POOL_TRY(status);
	commit(pool, &new, link);
	return old.stored != NULL ? free_superseded(pool, &old, revision, new.stored->basis) : POOL_OK;
}

/* No other loose pack holds a vector that would suit a tree of its own dimensions. */
bool
ss_pack_lacks_tree(const PoolIndex *index, const Pack *pack)
{
	const SstreeShape *shape = shape_of(index);
	ChainCursor cursor = chain_cursor(index->pool, pack->records);
	Record first;

	return pack->kind == PACK_LOOSE && chain_next_record(&cursor, &first) &&
		   first.entry.size == sstree_vector_size(shape, pack->dimensions) &&
		   ss_vector_kind(shape, first.entry.body, first.entry.size) == PACK_TREE;
}

/* One of another length than the index's would become a loose pack again. */
const Pack *
ss_manifest_find_treeless(const PoolIndex *index, const ManifestView *manifest)
{
	for (uint32_t i = 0; i < manifest->pack_count; i++)
	{
		const Pack *pack = &manifest->stored->packs[i];

		if (pack->dimensions == manifest->stored->dimensions && ss_pack_lacks_tree(index, pack))
			return pack;
	}
	return NULL;
}
