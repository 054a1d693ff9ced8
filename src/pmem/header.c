/*
 * Computes and tests the checksums of a pool's header.  pool_open() refuses a header that has a
 * fault, and the adapter calls header_set_control() whenever a pool changes its state.
 */
#include "pmem/header.h"

#include "pmem/hash.h"

static uint64_t
control_checksum(const PoolHeader *header)
{
	return mix_bytes(0, header, offsetof(PoolHeader, control_checksum));
}

static uint64_t
rest_checksum(const PoolHeader *header)
{
	return mix_bytes(0, (const char *) header + offsetof(PoolHeader, roots),
					 offsetof(PoolHeader, live) - offsetof(PoolHeader, roots));
}

uint64_t
checked_word(uint64_t value)
{
	/* The lowest check bit is always set, so a zeroed word is never valid. */
	return value | (mix_word(value) | 1) << 48;
}

static bool
word_is_sound(uint64_t word)
{
	return checked_word(checked_word_value(word)) == word;
}

const char *
header_fault(const PoolHeader *header)
{
	if (header->magic != POOL_MAGIC)
		return "the pool's header is damaged: wrong magic number";
	if (header->version != POOL_FORMAT_VERSION)
		return "the pool has an unknown format version";
	if (header->control_checksum != control_checksum(header))
		return "the pool's header is damaged: wrong checksum";
	if (header->control.state != POOL_DIRTY && header->rest_checksum != rest_checksum(header))
		return "the pool's header is damaged: wrong checksum of roots and free space";
	if (header->condemned != 0)
		return "the pool was found damaged";
	for (int i = 0; i < POOL_ROOTS; i++)
		if (!word_is_sound(header->roots[i]))
			return "the pool's header is damaged: bad root";
	if (!word_is_sound(header->ring))
		return "the pool's header is damaged: bad ring address";
	return NULL;
}

void
header_set_control(PoolHeader *header, const PoolControl *control)
{
	/*
	 * These stores are not atomic.  A crash between them leaves a checksum that does not match, so
	 * the pool is rebuilt.  A dirty pool's roots and free space change all the time, so no checksum
	 * can cover them.
	 */
	header->rest_checksum = control->state == POOL_DIRTY ? 0 : rest_checksum(header);
	header->control = *control;
	header->control_checksum = control_checksum(header);
}
