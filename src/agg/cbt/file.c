/*
 * Lays fragments out in the host's temporary file, and reuses the space of those that have been
 * read.  buffer.c is the only caller.
 *
 * The file is divided into blocks.  Fragments are packed end to end into the current block, which
 * is written when it is full, and a fragment that does not fit continues in the next one.  A record
 * is rewritten each time it moves down the tree or is merged, so without reuse the file would grow
 * with that work instead of with the records that the tree holds.
 */
#include <string.h>

#include "agg/cbt/tree.h"

/* A block takes this fraction of the memory limit, in whole multiples of the least size. */
#define BLOCK_MEMORY_DIVISOR 64
#define MIN_BLOCK_SIZE ((size_t) 8 << 10)
#define MAX_BLOCK_SIZE ((size_t) 128 << 10)
#define NO_BLOCK UINT32_MAX

/* Packed, because memory holds one of these for every block of the file. */
typedef struct __attribute__((packed)) Block
{
	/*
	 * The sum of CbtFragment.unread_span over the fragments that touch the block.  It is kept here
	 * because a fragment in the file is never updated.  The block is free when this is zero.
	 */
	unsigned __int128 unread_span;

	/* The block in which its last fragment continues or, if it is free, the next free block. */
	uint32_t next;
} Block;

static Block *
block_at(const CbtFile *file, uint32_t number)
{
	CORE_ASSERT(number < file->block_count);
	return (Block *) file->blocks.data + number;
}

static size_t
smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Makes a free block, or else a new one at the end of the file, the current block. */
static void
begin_block(Cbt *tree)
{
	CbtFile *file = &tree->file;

	file->current = file->first_free;
	if (file->current != NO_BLOCK)
		file->first_free = block_at(file, file->current)->next;
	else
	{
		file->current = file->block_count++;
		cbt_reserve_scratch(tree, &file->blocks, file->block_count * sizeof(Block));
	}
	*block_at(file, file->current) = (Block){.next = NO_BLOCK};
	file->pending_size = 0;
}

static void
begin_file(Cbt *tree)
{
	CbtFile *file = &tree->file;
	size_t size = smaller(tree->shape.memory_limit / BLOCK_MEMORY_DIVISOR, MAX_BLOCK_SIZE);

	file->block_size = size > MIN_BLOCK_SIZE ? size - size % MIN_BLOCK_SIZE : MIN_BLOCK_SIZE;
	file->pending = tree->host->allocate(tree->host->context, NULL, file->block_size);
	file->first_free = NO_BLOCK;
	begin_block(tree);
}

/* Stores a fragment of the node's buffer, and returns the offset at which it begins. */
uint64_t
cbt_file_append(Cbt *tree, const CbtFragment *fragment, const CbtNode *node)
{
	CbtFile *file = &tree->file;
	uint64_t start;

	if (file->pending == NULL)
		begin_file(tree);
	start = (uint64_t) file->current * file->block_size + file->pending_size;
	for (size_t done = 0; done < fragment->size;)
	{
		size_t piece = smaller(fragment->size - done, file->block_size - file->pending_size);
		uint32_t block = file->current;

		memcpy(file->pending + file->pending_size, (const char *) fragment + done, piece);
		block_at(file, block)->unread_span += (unsigned __int128) (node->high - node->low) + 1;
		file->pending_size += piece;
		done += piece;
		if (file->pending_size < file->block_size)
			continue;
		tree->host->write(tree->host->context, (uint64_t) block * file->block_size, file->pending,
						  file->block_size);
		begin_block(tree);
		block_at(file, block)->next = file->current;
	}
	return start;
}

/* Reads the first "size" bytes of the fragment that begins at "offset". */
void
cbt_file_read(const Cbt *tree, uint64_t offset, void *data, size_t size)
{
	const CbtFile *file = &tree->file;
	uint64_t block = offset / file->block_size;
	size_t position = offset % file->block_size;

	for (size_t done = 0; done < size; block = block_at(file, block)->next, position = 0)
	{
		size_t piece = smaller(size - done, file->block_size - position);

		/* The offset and the size come from headers that were themselves read from the file. */
		if (block >= file->block_count)
			tree->host->damaged(tree->host->context);
		if (block == file->current)
			memcpy((char *) data + done, file->pending + position, piece);
		else
			tree->host->read(tree->host->context, block * file->block_size + position,
							 (char *) data + done, piece);
		done += piece;
	}
}

/* Notes that the node which the batch serves no longer needs the fragment at "offset". */
void
cbt_file_pass(Cbt *tree, uint64_t offset, size_t size)
{
	CbtFile *file = &tree->file;
	unsigned __int128 span = (unsigned __int128) (tree->batch_high - tree->batch_low) + 1;
	uint32_t number = offset / file->block_size;
	size_t end = offset % file->block_size + size;

	for (size_t passed = 0; passed < end; passed += file->block_size)
	{
		Block *block;
		uint32_t next;

		if (number >= file->block_count || block_at(file, number)->unread_span < span)
			tree->host->damaged(tree->host->context);
		block = block_at(file, number);
		next = block->next;
		block->unread_span -= span;

		/* The current block gains another fragment before it is written, and is freed later. */
		if (block->unread_span == 0 && number != file->current)
		{
			block->next = file->first_free;
			file->first_free = number;
		}
		number = next;
	}
}

bool
cbt_has_spilled(const Cbt *tree)
{
	return tree->file.pending != NULL;
}
