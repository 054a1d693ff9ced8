/*
 * The parts of encoding.h that are too rare or too long to be inlined.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/compat.h"
#include "live/states/encoding.h"

int128
get_wide(const char *at)
{
	const uint8 *next = (const uint8 *) at;
	uint128 folded = *next & ~MORE_BYTES;

	for (int shift = BITS_PER_PIECE; *next++ >= MORE_BYTES; shift += BITS_PER_PIECE)
		folded |= (uint128) (*next & ~MORE_BYTES) << shift;
	return (int128) (folded >> 1) ^ -(int128) (folded & 1);
}

Bytes
datum_bytes(Datum value, ValueType type)
{
	const struct varlena *whole;

	if (type.length > 0)
		return (Bytes){DatumGetPointer(value), type.length};
	whole = PG_DETOAST_DATUM_PACKED(value);
	return (Bytes){VARDATA_ANY(whole), VARSIZE_ANY_EXHDR(whole)};
}

void
append_value(StringInfo buffer, ValueType type, Datum value)
{
	Bytes bytes;
	char *out;

	if (type.by_value)
	{
		append_signed(buffer, datum_word(value, type.length));
		return;
	}
	bytes = datum_bytes(value, type);
	out = put_unsigned(reserve_bytes(buffer, MAX_NUMBER_BYTES + bytes.size), bytes.size);
	memcpy(out, bytes.data, bytes.size);
	buffer->len = (int) (out + bytes.size - buffer->data);
}

Datum
copy_encoded_value(const char **at, ValueType type)
{
	size_t size = get_unsigned(at);
	size_t header = type.length > 0 ? 0 : VARHDRSZ;
	char *copy = palloc(header + size);

	if (header > 0)
		SET_VARSIZE(copy, header + size);
	memcpy(copy + header, *at, size);
	*at += size;
	return PointerGetDatum(copy);
}
