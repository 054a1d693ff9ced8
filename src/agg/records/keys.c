/*
 * Hashes and compares grouping keys for a Store and for the Grouper.
 *
 * Keys are equal if their grouping operators say so.  For the common types that means equal bytes,
 * so we hash and compare those ourselves, and call the operator and its hash function only for the
 * rest.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "agg/records/catalog.h"
#include "agg/records/keys.h"
#include "common/compat.h"

/*
 * Every record stores its hash, so we keep only 40 bits and the rest compress to nothing.  Among a
 * billion groups, one in a thousand then shares its hash and costs an extra comparison.
 */
#define STORED_HASH_MASK (~(uint64) 0 << 24)
/* Stands for NULL in a hash.  Any word would do that is unlikely as a key. */
#define NULL_WORD UINT64CONST(0x9e3779b97f4a7c15)
/* Any word would do that has about as many ones as zeros. */
#define SECOND_SEED UINT64CONST(0xbf58476d1ce4e5b9)

static bool
is_deterministic(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

KeyKind
key_kind(Oid operator, Oid collation)
{
	switch (get_opcode(operator))
	{
		case F_CHAREQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_OIDEQ:
		case F_BOOLEQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return KEY_BITS;
		case F_BYTEAEQ:
		case F_UUID_EQ:
			return KEY_BYTES;
		case F_TEXTEQ:
			return is_deterministic(collation) ? KEY_BYTES : KEY_OTHER;
		case F_BPCHAREQ:
			return is_deterministic(collation) ? KEY_PADDED : KEY_OTHER;
		default:
			return KEY_OTHER;
	}
}

void
keys_init(Keys *keys, Layout *layout, List *expressions, List *operators, List *collations)
{
	keys->count = list_length(expressions);
	keys->items = palloc0(keys->count * sizeof(Key));
	for (int i = 0; i < keys->count; i++)
	{
		Key *key = &keys->items[i];
		Oid type = exprType(list_nth(expressions, i));
		Oid equality = list_nth_oid(operators, i);
		Oid hash_function;

		key->collation = list_nth_oid(collations, i);
		key->kind = key_kind(equality, key->collation);
		key->length = get_typlen(type);
		if (!get_op_hash_functions(equality, &hash_function, NULL))
			elog(ERROR, "could not find hash function for hash operator %u", equality);
		require_execute(get_opcode(equality), GetUserId(), OBJECT_FUNCTION);
		fmgr_info(get_opcode(equality), &key->equal);
		fmgr_info(hash_function, &key->hash);
		keys->in_hash = keys->count == 1 && key->kind == KEY_BITS;
		layout_add_field(layout, type, keys->in_hash);
	}
}

static inline uint64
load_word(const char *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Reads up to eight bytes without a loop.  Some are read twice. */
static inline uint64
load_few_bytes(const char *bytes, size_t size)
{
	uint32 first;
	uint32 last;

	if (size == 0)
		return 0;
	if (size < sizeof(uint32))
		return (uint8) bytes[0] | (uint8) bytes[size / 2] << 8 | (uint8) bytes[size - 1] << 16;
	memcpy(&first, bytes, sizeof(first));
	memcpy(&last, bytes + size - sizeof(last), sizeof(last));
	return (uint64) last << 32 | first;
}

/* Both halves of a product of 128 bits, as in Wang Yi's wyhash. */
static inline uint64
fold(uint64 a, uint64 b, uint64 seed)
{
	uint128 product = (uint128) (a ^ GOLDEN_WORD) * (b ^ seed);

	return (uint64) (product >> 64) ^ (uint64) product ^ seed;
}

/*
 * Hashes a string faster than mix_bytes(), whose results pools store and so cannot change.  It
 * reads the last 8 to 32 bytes as four words that may overlap, so that their number needs no
 * branch.
 */
static inline uint64
hash_string(uint64 hash, const char *bytes, size_t size)
{
	const size_t word = sizeof(uint64);
	uint64 left;
	uint64 right;

	if (size < word)
		return mix_word((hash + size) * GOLDEN_WORD ^ load_few_bytes(bytes, size));
	left = (hash + size) * GOLDEN_WORD;
	right = left ^ SECOND_SEED;
	for (; size > 4 * word; size -= 2 * word, bytes += 2 * word)
		left = fold(load_word(bytes), load_word(bytes + word), left);
	left = fold(load_word(bytes), load_word(bytes + Min(word, size - word)), left);
	right = fold(load_word(bytes + Max(size, 2 * word) - 2 * word), load_word(bytes + size - word),
				 right);
	return mix_word(left + right);
}

static inline uint64
hash_varlena(const Key *key, const struct varlena *plain, uint64 hash)
{
	const char *bytes = VARDATA_ANY(plain);
	size_t size = VARSIZE_ANY_EXHDR(plain);

	while (key->kind == KEY_PADDED && size > 0 && bytes[size - 1] == ' ')
		size--;
	return hash_string(hash, bytes, size);
}

/* Mixes one key into the hash of those before it.  This may allocate in the current context. */
static uint64
hash_value(Key *key, Datum value, uint64 hash)
{
	if (key->kind == KEY_BITS)
		return mix_word(hash ^ sign_extended(value, key->length));
	if (key->kind == KEY_OTHER)
		return mix_word(hash ^
						DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, value)));
	if (key->length > 0)
		return hash_string(hash, DatumGetPointer(value), key->length);
	return hash_varlena(key, PG_DETOAST_DATUM_PACKED(value), hash);
}

uint64
keys_hash(Keys *keys, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;

	Assert(!keys->in_hash);
	for (int i = 0; i < keys->count; i++)
		hash = nulls[i] ? mix_word(hash ^ NULL_WORD) : hash_value(&keys->items[i], values[i], hash);
	return hash & STORED_HASH_MASK;
}

static pg_noinline uint64
hash_in_scratch(Key *key, Datum value, uint64 hash, MemoryContext scratch)
{
	MemoryContext outer = MemoryContextSwitchTo(scratch);

	CHECK_FOR_INTERRUPTS();
	hash = hash_value(key, value, hash);
	MemoryContextSwitchTo(outer);
	reset_if_used(scratch);
	return hash;
}

static void
hash_vector(Key *key, const Vector *column, int count, uint64 *hashes, MemoryContext scratch)
{
	bool is_string = key->kind != KEY_OTHER && key->length == -1;
	int length = key->length;

	if (key->kind == KEY_BITS)
	{
		for (int i = 0; i < count; i++)
			hashes[i] = mix_word(
				hashes[i] ^
				(column->nulls[i] ? NULL_WORD : (uint64) sign_extended(column->values[i], length)));
		return;
	}
	for (int i = 0; i < count; i++)
	{
		const struct varlena *value = (struct varlena *) DatumGetPointer(column->values[i]);

		if (column->nulls[i])
			hashes[i] = mix_word(hashes[i] ^ NULL_WORD);
		else if (is_string && is_plain_varlena(value))
			hashes[i] = hash_varlena(key, value, hashes[i]);
		else
			hashes[i] = hash_in_scratch(key, column->values[i], hashes[i], scratch);
	}
}

void
keys_hash_vectors(Keys *keys, const Vector *const *columns, int count, uint64 *hashes,
				  MemoryContext scratch)
{
	if (keys->in_hash)
	{
		int length = keys->items[0].length;

		for (int i = 0; i < count; i++)
			hashes[i] =
				columns[0]->nulls[i] ? 0 : mix_word(sign_extended(columns[0]->values[i], length));
		return;
	}
	memset(hashes, 0, count * sizeof(uint64));
	for (int key = 0; key < keys->count; key++)
		hash_vector(&keys->items[key], columns[key], count, hashes, scratch);
	for (int i = 0; i < count; i++)
		hashes[i] &= STORED_HASH_MASK;
}

pg_noinline bool
key_operator_says_equal(Key *key, const Field *field, Datum a, Datum b, MemoryContext scratch)
{
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	bool equal;

	CHECK_FOR_INTERRUPTS();
	if (!field->by_value)
	{
		a = stored_datum(field, DatumGetPointer(a));
		b = stored_datum(field, DatumGetPointer(b));
	}
	equal = DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, a, b));
	MemoryContextSwitchTo(outer);
	reset_if_used(scratch);
	return equal;
}

bool
keys_equal(Keys *keys, const Layout *layout, const CbtBatch *batch, uint32 a, uint32 b,
		   MemoryContext scratch)
{
	const char *left = layout->has_bodies ? cbt_body(batch, a) : "";
	const char *right = layout->has_bodies ? cbt_body(batch, b) : "";

	for (int i = 0; i < keys->count; i++)
	{
		Key *key = &keys->items[i];
		const Field *field = &layout->fields[i];
		bool null = flag_is_set(batch, a, field->null);

		if (null != flag_is_set(batch, b, field->null))
			return false;
		if (field->by_value)
		{
			const uint64 *words = cbt_column(batch, field->column);

			if (words[a] != words[b] &&
				(key->kind == KEY_BITS ||
				 !key_operator_says_equal(key, field, words[a], words[b], scratch)))
				return false;
		}
		else if (!null)
		{
			size_t left_size = stored_size(field, left);
			size_t right_size = stored_size(field, right);

			if ((left_size != right_size || !same_bytes(left, right, left_size)) &&
				!key_operator_says_equal(key, field, PointerGetDatum(left), PointerGetDatum(right),
										 scratch))
				return false;
			left += left_size;
			right += right_size;
		}
	}
	return true;
}
