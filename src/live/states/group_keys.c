/*
 * Chooses how a key of a live view is hashed, and hashes it.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/equality.h"
#include "live/states/group_keys.h"

/* What btree asks before it deduplicates. */
static bool
equal_values_have_equal_bytes(const TypeCacheEntry *type, Oid collation)
{
	Oid input = type->btree_opintype;
	Oid function = OidIsValid(type->btree_opf)
					   ? get_opfamily_proc(type->btree_opf, input, input, BTEQUALIMAGE_PROC)
					   : InvalidOid;

	return OidIsValid(function) &&
		   DatumGetBool(OidFunctionCall1Coll(function, collation, ObjectIdGetDatum(input)));
}

/*
 * hashint8() would give one hash to all numbers whose halves have the same XOR, so we hash words
 * ourselves.  For other types the hash function comes first, since bpchar claims to have equal
 * bytes, and does not.
 */
static bool
choose_hashing(GroupKey *key, const TypeCacheEntry *type)
{
	bool by_bytes = equal_values_have_equal_bytes(type, key->collation);
	bool is_wide = OidIsValid(type->hash_extended_proc);

	if (by_bytes && key->type.by_value)
		key->hashing = HASHING_WORD;
	else if (OidIsValid(type->hash_proc) &&
			 !type_hash_splits_equal_values(key->base_type, key->collation))
	{
		key->hashing = is_wide ? HASHING_FUNCTION : HASHING_NARROW_FUNCTION;
		fmgr_info(is_wide ? type->hash_extended_proc : type->hash_proc, &key->hash);
	}
	else if (by_bytes)
		key->hashing = HASHING_BYTES;
	else
		return false;
	return true;
}

const char *
group_key_init(GroupKey *key, Node *expression, SortGroupClause *clause)
{
	const TypeCacheEntry *type;

	*key = (GroupKey){.expression = (Expr *) expression,
					  .clause = clause,
					  .base_type = getBaseType(exprType(expression)),
					  .collation = exprCollation(expression)};
	type =
		lookup_type_cache(key->base_type, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY |
											  TYPECACHE_HASH_PROC | TYPECACHE_HASH_EXTENDED_PROC);
	key->type = (ValueType){type->typlen, type->typbyval};
	key->btree_family = type->btree_opf;
	fmgr_info(get_opcode(clause->eqop), &key->equal);
	if (clause->eqop == type->eq_opr && choose_hashing(key, type))
		return NULL;
	return psprintf("a key of type %s, which cannot be hashed", format_type_be(key->base_type));
}

uint64
group_key_hash(GroupKey *key, Datum value)
{
	Bytes bytes;

	switch (key->hashing)
	{
		case HASHING_WORD:
			return (uint64) datum_word(value, key->type.length);
		case HASHING_FUNCTION:
			return DatumGetUInt64(
				FunctionCall2Coll(&key->hash, key->collation, value, UInt64GetDatum(0)));
		case HASHING_NARROW_FUNCTION:
			return DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, value));
		default:
			bytes = datum_bytes(value, key->type);
			return mix_bytes(0, bytes.data, bytes.size);
	}
}

bool
group_key_equals(GroupKey *key, Datum a, Datum b)
{
	return DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, a, b));
}
