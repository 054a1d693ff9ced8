/*
 * Encodes a short body by how it differs from the one before, for chunk.h.  Neighbouring keys share
 * most of their bytes: headers, padding, leading columns and the high bytes of numbers.
 *
 * For each eight bytes of the body there is a mask of those that differ, followed by their new
 * values.  Past its end, a body counts as zeros.
 */
#ifndef PMACCEL_LOG_BODY_CHANGE_H
#define PMACCEL_LOG_BODY_CHANGE_H

#include "port/pg_bitutils.h"

/* Longer bodies are mostly vectors, which share nothing. */
#define SHORT_BODY 128
#define MAX_BODY_CHANGE (SHORT_BODY + SHORT_BODY / BITS_PER_BYTE)

typedef struct ShortBody
{
	uint8 bytes[SHORT_BODY];
} ShortBody;

/* Returns the length of the change, for which "to" has MAX_BODY_CHANGE bytes. */
static inline uint32
body_change_encode(uint8 *to, const ShortBody *old, const ShortBody *new, uint32 size)
{
	uint32 length = 0;

	for (uint32 first = 0; first < size; first += BITS_PER_BYTE)
	{
		uint32 mask_at = length++;
		uint32 mask = 0;

		/* Without a branch, since the CPU could not predict it. */
#pragma GCC unroll 8
		for (int i = 0; i < BITS_PER_BYTE; i++)
		{
			uint32 differs = new->bytes[first + i] != old->bytes[first + i];

			to[length] = new->bytes[first + i];
			length += differs;
			mask |= differs << i;
		}
		to[mask_at] = (uint8) mask;
	}
	return length;
}

/* Changes the body in place, which has room for SHORT_BODY bytes.  Returns the change's end. */
static inline const char *
body_change_apply(const char *from, char *body, uint32 old_size, uint32 size)
{
	if (size > old_size)
		memset(body + old_size, 0, size - old_size);
	for (uint32 first = 0; first < size; first += BITS_PER_BYTE)
		for (uint32 mask = (uint8) *from++; mask != 0; mask &= mask - 1)
			body[first + pg_rightmost_one_pos32(mask)] = *from++;
	return from;
}

#endif
