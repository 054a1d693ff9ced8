/*
 * The numbers and values of which partial states are made.  bundle.h has the layout of a state.
 *
 * A number takes seven bits in each byte, the lowest first.  A signed one is first folded so that
 * small negative numbers are short too.  Nothing is aligned.
 */
#ifndef PMACCEL_LIVE_ENCODING_H
#define PMACCEL_LIVE_ENCODING_H

#include "lib/stringinfo.h"

/* The bytes of the longest number, which has 128 bits. */
#define MAX_NUMBER_BYTES 19

#define MORE_BYTES 0x80
#define BITS_PER_PIECE 7

typedef struct Bytes
{
	const char *data;
	size_t size;
} Bytes;

/* A type's typlen and typbyval. */
typedef struct ValueType
{
	int16 length;
	bool by_value;
} ValueType;

static inline char *
put_unsigned(char *out, uint64 number)
{
	for (; number >= MORE_BYTES; number >>= BITS_PER_PIECE)
		*out++ = (char) (number | MORE_BYTES);
	*out++ = (char) number;
	return out;
}

static inline char *
put_signed(char *out, int128 number)
{
	uint128 folded = ((uint128) number << 1) ^ (uint128) (number >> 127);

	for (; unlikely(folded > PG_UINT64_MAX); folded >>= BITS_PER_PIECE)
		*out++ = (char) (folded | MORE_BYTES);
	return put_unsigned(out, (uint64) folded);
}

static inline uint64
get_unsigned(const char **at)
{
	const uint8 *next = (const uint8 *) *at;
	uint64 number = *next & ~MORE_BYTES;

	for (int shift = BITS_PER_PIECE; *next++ >= MORE_BYTES; shift += BITS_PER_PIECE)
		number |= (uint64) (*next & ~MORE_BYTES) << shift;
	*at = (const char *) next;
	return number;
}

static inline const char *
skip_number(const char *at)
{
	while ((uint8) *at++ >= MORE_BYTES)
		;
	return at;
}

extern int128 get_wide(const char *at);

static inline int128
get_signed(const char **at)
{
	const uint8 *next = (const uint8 *) *at;
	uint64 folded = *next & ~MORE_BYTES;

	for (int shift = BITS_PER_PIECE; *next++ >= MORE_BYTES; shift += BITS_PER_PIECE)
	{
		if (unlikely(shift + BITS_PER_PIECE > 64))
		{
			int128 wide = get_wide(*at);

			*at = skip_number(*at);
			return wide;
		}
		folded |= (uint64) (*next & ~MORE_BYTES) << shift;
	}
	*at = (const char *) next;
	return (int64) (folded >> 1) ^ -(int64) (folded & 1);
}

/* Returns the end of the buffer, with room for so many more bytes. */
static inline char *
reserve_bytes(StringInfo buffer, size_t size)
{
	if (unlikely(buffer->len + size >= (size_t) buffer->maxlen))
		enlargeStringInfo(buffer, (int) Min(size, (size_t) PG_INT32_MAX));
	return buffer->data + buffer->len;
}

static inline void
append_byte(StringInfo buffer, char byte)
{
	*reserve_bytes(buffer, 1) = byte;
	buffer->len++;
}

static inline void
append_signed(StringInfo buffer, int128 number)
{
	char *end = put_signed(reserve_bytes(buffer, MAX_NUMBER_BYTES), number);

	buffer->len = (int) (end - buffer->data);
}

/* The bits of a Datum beyond its type's length depend on where it came from. */
static inline int64
datum_word(Datum value, int length)
{
	int unused = 64 - length * BITS_PER_BYTE;

	return (int64) ((uint64) value << unused) >> unused;
}

/* The bytes of a value that is passed by reference, untoasted and without a header. */
extern Bytes datum_bytes(Datum value, ValueType type);

/* Two values have the same encoding only if they have the same bytes: 1.0 differs from 1.00. */
extern void append_value(StringInfo buffer, ValueType type, Datum value);

extern Datum copy_encoded_value(const char **at, ValueType type);

/* A value that is passed by reference is copied to the current memory context. */
static inline Datum
get_value(const char **at, ValueType type)
{
	return type.by_value ? (Datum) (int64) get_signed(at) : copy_encoded_value(at, type);
}

static inline const char *
skip_value(const char *at, ValueType type)
{
	uint64 size;

	if (type.by_value)
		return skip_number(at);
	size = get_unsigned(&at);
	return at + size;
}

#endif
