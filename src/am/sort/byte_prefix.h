/*
 * The start of a string of bytes, as a number that compares as memcmp() does.  ordered/column.c
 * makes key prefixes with it, and key_sort.c the later digits of a string.
 */
#ifndef PMACCEL_BYTE_PREFIX_H
#define PMACCEL_BYTE_PREFIX_H

#include "port/pg_bswap.h"

/* Up to eight bytes as a number that orders as they do. */
static inline uint64
word_of_bytes(const char *bytes, size_t length)
{
	uint64 word = 0;

	if (length >= sizeof(word))
		memcpy(&word, bytes, sizeof(word));
	else
		memcpy(&word, bytes, length);
	return pg_ntoh64(word);
}

#endif
