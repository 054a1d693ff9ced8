/*
 * Hashing and comparison of grouping keys, which are a record's first fields.
 */
#ifndef PMACCEL_AGG_KEYS_H
#define PMACCEL_AGG_KEYS_H

#include "fmgr.h"

#include "agg/record.h"
#include "pmem/hash.h"

typedef enum KeyKind
{
	KEY_BITS,  /* passed by value, and equal only if the bits are */
	KEY_BYTES, /* equal only if the bytes are, once detoasted */
	KEY_OTHER
} KeyKind;

typedef struct Key
{
	KeyKind kind;
	int16 length;
	Oid collation;
	FmgrInfo equal;
	FmgrInfo hash;
} Key;

typedef struct Keys
{
	int count;
	Key *items;

	/* A lone KEY_BITS key is not stored, since its hash can be inverted.  NULL hashes to zero. */
	bool in_hash;
} Keys;

extern KeyKind key_kind(Oid operator, Oid collation);

/* Adds the keys to an empty layout. */
extern void keys_init(Keys *keys, Layout *layout, List *expressions, List *operators,
					  List *collations);

/* Of a key "in_hash" that is not null.  unmix_word gives the key back. */
static inline uint64
key_to_hash(const Keys *keys, Datum value)
{
	return mix_word(sign_extended(value, keys->items[0].length));
}

/* Of any other keys. */
extern uint64 keys_hash(Keys *keys, const Datum *values, const bool *nulls);

/* Resets "scratch" if it calls an operator. */
extern bool keys_equal(Keys *keys, const Layout *layout, const CbtBatch *batch, uint32 a, uint32 b,
					   MemoryContext scratch);

/* Raises the error of a stock plan unless the role may run the function. */
extern void require_execute(Oid function, Oid role, ObjectType type);

#endif
