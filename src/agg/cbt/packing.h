/*
 * Compression of one column of 64-bit values, by bit packing and run-length encoding.  fragment.c
 * is the only caller.
 */
#ifndef PMACCEL_CBT_PACKING_H
#define PMACCEL_CBT_PACKING_H

#include <stddef.h>
#include <stdint.h>

/* Both directions work a word at a time, and may touch this many bytes past the column's end. */
#define PACKING_SLACK sizeof(uint64_t)

extern size_t packed_column_bound(uint32_t count);

/* Takes 1 to MAX_FRAGMENT_RECORDS values, and may overwrite them.  Returns the column's end. */
extern char *pack_column(char *out, uint64_t *values, uint32_t count);

/* Gives the values from "from" up to "to", of "count".  Returns the column's end. */
extern const char *unpack_column(const char *in, uint32_t count, uint32_t from, uint32_t to,
								 uint64_t *values);

#endif
