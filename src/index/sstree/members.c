/*
 * The list of members, and the chunks that hold their copies.
 */
#include "index/sstree/members.h"

#include "index/sstree/chain.h"

/* Copies are kept in chunks that grow with the list, from the first size to the second. */
#define FIRST_CHUNK_SIZE (32U << 10)
#define LAST_CHUNK_SIZE (8U << 20)
#define LIST_TO_CHUNK_RATIO 8

#define FIRST_CAPACITY 256

typedef struct Chunk
{
	struct Chunk *older;
	size_t size;
	size_t used;
	uint64_t words[];
} Chunk;

/* The size of the chunk that a copy needs, or zero if the newest has room. */
static size_t
next_chunk_size(const MemberList *list, size_t size)
{
	size_t room = FIRST_CHUNK_SIZE + size + list->chunk_bytes / LIST_TO_CHUNK_RATIO;

	if (size == 0 || (list->chunk != NULL && list->chunk->used + size <= list->chunk->size))
		return 0;
	room = room < LAST_CHUNK_SIZE ? room : LAST_CHUNK_SIZE;
	return room - room % size;
}

static Member
copy_entry(MemberList *list, const IndexEntry *entry)
{
	size_t size = record_size(entry->size);
	size_t room = next_chunk_size(list, size);
	StoredRecord *copy;

	if (room > 0)
	{
		Chunk *chunk = list->host->allocate(sizeof(Chunk) + room);

		*chunk = (Chunk){.older = list->chunk, .size = room};
		list->chunk = chunk;
		list->chunk_bytes += sizeof(Chunk) + room;
	}
	copy = (StoredRecord *) ((char *) list->chunk->words + list->chunk->used);
	record_write(copy, entry);
	list->chunk->used += size;
	return copy;
}

static uint32_t
next_capacity(const MemberList *list)
{
	return list->count < list->capacity ? list->capacity : 2 * list->capacity + FIRST_CAPACITY;
}

void
ss_members_add(MemberList *list, const IndexEntry *entry, Member in_place)
{
	if (list->count == list->capacity)
	{
		Member *old = list->members;

		list->capacity = next_capacity(list);
		list->members = list->host->allocate(list->capacity * sizeof(Member));
		if (old != NULL)
		{
			memcpy(list->members, old, list->count * sizeof(Member));
			list->host->release(old);
		}
	}
	list->members[list->count++] = in_place != NULL ? in_place : copy_entry(list, entry);
}

size_t
ss_members_bytes(const MemberList *list, uint32_t size)
{
	return list->chunk_bytes + next_chunk_size(list, size > 0 ? record_size(size) : 0) +
		   next_capacity(list) * sizeof(Member);
}

void
ss_members_clear(MemberList *list)
{
	while (list->chunk != NULL)
	{
		Chunk *older = list->chunk->older;

		list->host->release(list->chunk);
		list->chunk = older;
	}
	if (list->members != NULL)
		list->host->release(list->members);
	*list = (MemberList){.host = list->host};
}
