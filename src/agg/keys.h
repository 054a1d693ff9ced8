/*
 * Hashing and comparison of the grouping keys, which are the first fields of a record.  The Grouper
 * uses them on rows and records, and cost.c asks what kind a key is.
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
	KEY_OTHER  /* only its operator and hash function can tell */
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

	/*
	 * Set if the only key is of KEY_BITS.  The record then does not store it, because mix_word()
	 * can be inverted.  NULL gets the hash zero, and is told from the key that shares it by its
	 * null flag.
	 */
	bool in_hash;
} Keys;

extern KeyKind key_kind(Oid operator, Oid collation);

/* Adds the keys to an empty layout. */
extern void keys_init(Keys *keys, Layout *layout, List *expressions, List *operators,
					  List *collations);

/* Hashes a key that is "in_hash" and not null.  unmix_word() gives the key back. */
static inline uint64
key_to_hash(const Keys *keys, Datum value)
{
	Assert(keys->in_hash);
	return mix_word(sign_extended(value, keys->items[0].length));
}

/* Hashes keys that are not "in_hash". */
extern uint64 keys_hash(Keys *keys, const Datum *values, const bool *nulls);

/* Compares the keys of two records.  Operators are called in "scratch", which is then reset. */
extern bool keys_equal(Keys *keys, const Layout *layout, const CbtBatch *batch, uint32 a, uint32 b,
					   MemoryContext scratch);

/* Raises the error that a stock plan would, unless the role has EXECUTE on the function. */
extern void require_execute(Oid function, Oid role, ObjectType type);

#endif
