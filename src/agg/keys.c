/*
 * Hashes and compares grouping keys for the Grouper.
 *
 * Keys are equal if their grouping operators say so.  For the common types that means equal bytes,
 * so we hash and compare those ourselves, and call the operator and its hash function only for the
 * rest.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "agg/keys.h"
#include "common/compat.h"

/*
 * Every record stores its hash, so we keep only 40 bits and the rest compress to nothing.  Among a
 * billion groups, one in a thousand then shares its hash and costs an extra comparison.
 */
#define STORED_HASH_MASK (~(uint64) 0 << 24)
/* Stands for NULL in a hash.  Any word would do that is unlikely as a key. */
#define NULL_WORD UINT64CONST(0x9e3779b97f4a7c15)

void
require_execute(Oid function, Oid role, ObjectType type)
{
	AclResult result = function_execute_check(function, role);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, type, get_func_name(function));
	InvokeFunctionExecuteHook(function);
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
			return OidIsValid(collation) && get_collation_isdeterministic(collation) ? KEY_BYTES
																					 : KEY_OTHER;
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

/*
 * Hashes a string faster than mix_bytes(), whose results pools store and so cannot change.  It
 * mixes two words independently, and reads the last bytes as whole words that overlap earlier ones.
 */
static inline uint64
hash_string(uint64 hash, const char *bytes, size_t size)
{
	const size_t word = sizeof(uint64);
	uint64 left = hash + size;
	uint64 right = hash ^ NULL_WORD;

	if (size < word)
	{
		uint64 all = 0;

		for (size_t i = 0; i < size; i++)
			all = all << 8 | (uint8) bytes[i];
		return mix_word(hash ^ (all << 8 | size));
	}
	for (size_t done = 0; done + 2 * word < size; done += 2 * word)
	{
		left = mix_word(left ^ load_word(bytes + done));
		right = mix_word(right ^ load_word(bytes + done + word));
	}
	left ^= load_word(bytes + Max(size, 2 * word) - 2 * word);
	right ^= load_word(bytes + size - word);
	return mix_word(mix_word(left) + right);
}

static uint64
hash_bytes_of(const Key *key, Datum value, uint64 hash)
{
	struct varlena *plain = (struct varlena *) DatumGetPointer(value);

	if (key->length > 0)
		return hash_string(hash, DatumGetPointer(value), key->length);
	if (VARATT_IS_EXTERNAL(plain) || VARATT_IS_COMPRESSED(plain))
		plain = pg_detoast_datum_packed(plain);
	return hash_string(hash, VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
}

uint64
keys_hash(Keys *keys, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;

	Assert(!keys->in_hash);
	for (int i = 0; i < keys->count; i++)
	{
		Key *key = &keys->items[i];

		if (nulls[i])
			hash = mix_word(hash ^ NULL_WORD);
		else if (key->kind == KEY_BITS)
			hash = mix_word(hash ^ sign_extended(values[i], key->length));
		else if (key->kind == KEY_BYTES)
			hash = hash_bytes_of(key, values[i], hash);
		else
			hash = mix_word(
				hash ^ DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, values[i])));
	}
	return hash & STORED_HASH_MASK;
}

/*
 * Calls the equality operator.  For a field passed by reference, "a" and "b" point into bodies, and
 * may be unaligned.
 */
static pg_noinline bool
operator_says_equal(Key *key, const Field *field, Datum a, Datum b, MemoryContext scratch)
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
	MemoryContextReset(scratch);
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
				 !operator_says_equal(key, field, words[a], words[b], scratch)))
				return false;
		}
		else if (!null)
		{
			size_t left_size = stored_size(field, left);
			size_t right_size = stored_size(field, right);

			if ((left_size != right_size || memcmp(left, right, left_size) != 0) &&
				!operator_says_equal(key, field, PointerGetDatum(left), PointerGetDatum(right),
									 scratch))
				return false;
			left += left_size;
			right += right_size;
		}
	}
	return true;
}
