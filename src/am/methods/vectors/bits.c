/*
 * Converts between a bit string and the form that sstree.h gives for SSTREE_BITS; see bits.h.
 */
#include "postgres.h"

#include "utils/varbit.h"

#include "am/methods/vectors/bits.h"
#include "common/compat.h"

static const void *
unpack(Datum value, uint32 *size)
{
	VarBit *bits = DatumGetVarBitP(value);
	uint32 bytes = VARBITBYTES(bits);
	uint8 *vector;

	if (VARBITLEN(bits) == 0)
		vector_raise_empty();
	vector = memcpy(palloc(bytes + 1), VARBITS(bits), bytes);
	vector[bytes] = VARBITPAD(bits);
	*size = bytes + 1;
	return vector;
}

static Datum
pack(const void *coordinates, uint32 size)
{
	const uint8 *vector = coordinates;
	int length = (int) (size - 1) * BITS_PER_BYTE - vector[size - 1];
	VarBit *bits = palloc(VARBITTOTALLEN(length));

	SET_VARSIZE(bits, VARBITTOTALLEN(length));
	VARBITLEN(bits) = length;
	memcpy(VARBITS(bits), vector, size - 1);
	return VarBitPGetDatum(bits);
}

static bool
is_sound(Datum value)
{
	return VARBITLEN(DatumGetVarBitP(value)) > 0;
}

static void
convert(const VectorType *type, const double *numbers, uint32 dimensions, void *coordinates)
{
	uint32 size = sstree_vector_size(&type->shape, dimensions);
	uint8 *vector = memset(coordinates, 0, size);

	for (uint32 i = 0; i < dimensions; i++)
	{
		if (numbers[i] != 0 && numbers[i] != 1)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("a vector of bits must contain only 0 and 1"),
					errdetail("Element %u of %u is %g.", i + 1, dimensions, numbers[i]));
		if (numbers[i] == 1)
			vector[i / BITS_PER_BYTE] |= HIGHBIT >> i % BITS_PER_BYTE;
	}
	vector[size - 1] = (size - 1) * BITS_PER_BYTE - dimensions;
}

void
bits_describe(VectorType *type)
{
	type->shape.coordinate_size = SSTREE_BITS;
	type->unpack = unpack;
	type->pack = pack;
	type->is_sound = is_sound;
	type->convert = convert;
}
