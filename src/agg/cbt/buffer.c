/*
 * A node's buffer, which is a chain of fragments from the newest to the oldest.  tree.c and
 * finalize.c call here to append the sorted batch to a buffer, and to load a buffer into the batch.
 *
 * A fragment goes to memory while there is room, and otherwise to the file.  It never moves, and it
 * holds the link to the next older one, so a buffer in the file needs no list in memory.
 */
#include <string.h>

#include "agg/cbt/tree.h"

/* Fragments leave this part of the memory to nodes, scratch space and the file's current block. */
#define HEADROOM_DIVISOR 4
#define MAX_HEADROOM ((size_t) 2 << 20)

/* What a load must know of a fragment before it fetches it. */
typedef struct Source
{
	CbtAddress address;
	uint32_t size;
	uint32_t body_bytes;
	uint32_t records;
} Source;

static bool
is_in_file(CbtAddress address)
{
	return (address & 1) != 0;
}

static CbtFragment *
in_memory(CbtAddress address)
{
	return (CbtFragment *) (uintptr_t) address;
}

/* Whether "size" more bytes of fragments fit the memory, once the batch has grown to its limit. */
bool
cbt_has_room(const Cbt *tree, size_t size)
{
	size_t limit = tree->shape.memory_limit;
	size_t headroom = limit / HEADROOM_DIVISOR;

	if (headroom > MAX_HEADROOM)
		headroom = MAX_HEADROOM;
	if (cbt_has_bodies(tree) && tree->bodies_capacity < tree->limits.batch_bodies)
		headroom += tree->limits.batch_bodies - tree->bodies_capacity;
	return tree->host->memory_used(tree->host->context) + size + headroom <= limit;
}

static CbtAddress
store(Cbt *tree, const CbtFragment *fragment, const CbtNode *node)
{
	const CbtHost *host = tree->host;

	if (tree->may_spill && !cbt_has_room(tree, fragment->size))
		return cbt_file_append(tree, fragment, node) << 1 | 1;
	return (uintptr_t) memcpy(host->allocate(host->context, NULL, fragment->size), fragment,
							  fragment->size);
}

/* Appends the records of tree->sorted from "from" up to "to" to the node's buffer, as one list. */
void
cbt_buffer_append(Cbt *tree, CbtNode *node, uint32_t from, uint32_t to)
{
	CORE_ASSERT(from == to || (node->low <= tree->sorted.hashes[from] &&
							   tree->sorted.hashes[to - 1] <= node->high));
	node->lists += from < to;
	while (from < to)
	{
		CbtFragment *fragment = cbt_compress(tree, from, to);

		fragment->older = node->newest;
		fragment->unread_span = node->high - node->low + 1;
		node->newest = store(tree, fragment, node);
		node->records += fragment->records;
		node->body_bytes += fragment->body_bytes;
		from += fragment->records;
	}
}

/*
 * Notes that the node being loaded no longer needs this fragment, and frees it if no node does.
 *
 * After fast splits several leaves share a fragment.  Their ranges divide that of the node for
 * which it was written, and each passes it once.  So each subtracts the width of its range from
 * unread_span, and the last leaves zero.  The width of the whole range of hashes wraps to zero, but
 * the arithmetic is modular and still ends at zero only then.
 */
static void
pass_fragment(Cbt *tree, CbtAddress address, size_t size)
{
	if (tree->load.borrows)
		return;
	if (is_in_file(address))
	{
		cbt_file_pass(tree, address >> 1, size);
		return;
	}
	in_memory(address)->unread_span -= tree->batch_high - tree->batch_low + 1;
	if (in_memory(address)->unread_span == 0)
		tree->host->release(tree->host->context, in_memory(address));
}

static CbtFragment
read_header(const Cbt *tree, CbtAddress address)
{
	CbtFragment header;

	if (!is_in_file(address))
		return *in_memory(address);
	cbt_file_read(tree, address >> 1, &header, sizeof(header));
	if (header.size < sizeof(header) || header.records == 0 ||
		header.records > tree->limits.fragment_records)
		tree->host->damaged(tree->host->context);
	return header;
}

/*
 * Walks the node's chain and lists the fragments that overlap its range, to be loaded in reverse.
 */
static void
list_sources(Cbt *tree, const CbtNode *node)
{
	CbtLoad *load = &tree->load;

	tree->batch_low = node->low;
	tree->batch_high = node->high;
	load->remaining = 0;
	for (CbtAddress address = node->newest, older; address != 0; address = older)
	{
		CbtFragment header = read_header(tree, address);
		Source *sources;

		older = header.older;
		if (header.last_hash < node->low || header.first_hash > node->high)
		{
			pass_fragment(tree, address, header.size);
			continue;
		}
		sources = (Source *) cbt_reserve_scratch(tree, &load->sources,
												 (load->remaining + 1) * sizeof(Source));
		sources[load->remaining++] =
			(Source){address, header.size, header.body_bytes, header.records};
	}
}

/* Takes a node's buffer, to be read by cbt_load_batch(), and leaves the node empty. */
void
cbt_load_begin(Cbt *tree, CbtNode *node)
{
	tree->load.borrows = false;
	list_sources(tree, node);
	node->newest = 0;
	node->records = 0;
	node->body_bytes = 0;
	node->lists = 0;
}

/* As cbt_load_begin(), but the node keeps its buffer.  Such a load may be abandoned. */
void
cbt_load_borrow(Cbt *tree, const CbtNode *node)
{
	tree->load.borrows = true;
	list_sources(tree, node);
}

static const CbtFragment *
fetch(Cbt *tree, const Source *source)
{
	char *copy;

	if (!is_in_file(source->address))
		return in_memory(source->address);
	copy = cbt_reserve_scratch(tree, &tree->fragment, source->size);
	cbt_file_read(tree, source->address >> 1, copy, source->size);
	return (const CbtFragment *) copy;
}

/* Refills the batch after its first "keep" records, with as many fragments as fit, oldest first. */
void
cbt_load_batch(Cbt *tree, uint32_t keep)
{
	CbtLoad *load = &tree->load;

	cbt_truncate_batch(tree, keep);
	for (; load->remaining > 0; load->remaining--)
	{
		const Source *source = (const Source *) load->sources.data + load->remaining - 1;

		if (tree->batch.count > keep &&
			(tree->batch.count + source->records > tree->batch_capacity ||
			 tree->bodies_used + source->body_bytes > tree->limits.batch_bodies))
			return;
		cbt_decompress(tree, fetch(tree, source));
		pass_fragment(tree, source->address, source->size);
	}
}
