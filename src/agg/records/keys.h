/*
 * Hashing and comparison of the grouping keys, which are the first fields of a record.  A Store and
 * the Grouper use them on rows and records, and cost.c asks what kind a key is.
 */
#ifndef PMACCEL_AGG_KEYS_H
#define PMACCEL_AGG_KEYS_H

#include "fmgr.h"

#include "agg/records/record.h"
#include "agg/records/vector.h"
#include "pmem/hash.h"

typedef enum KeyKind
{
	KEY_BITS,   /* passed by value, and equal only if the bits are */
	KEY_BYTES,  /* equal only if the bytes are, once detoasted */
	KEY_PADDED, /* the same, but for trailing spaces */
	KEY_OTHER   /* only its operator and hash function can tell */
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

/* Gives the hashes of so many rows, whether or not their key is "in_hash". */
extern void keys_hash_vectors(Keys *keys, const Vector *const *columns, int count, uint64 *hashes,
							  MemoryContext scratch);

/*
 * Calls the equality operator, in "scratch", which is then reset.  A value that is passed by
 * reference may be unaligned.
 */
extern bool key_operator_says_equal(Key *key, const Field *field, Datum a, Datum b,
									MemoryContext scratch);

/* Compares the keys of two records.  Operators are called in "scratch", which is then reset. */
extern bool keys_equal(Keys *keys, const Layout *layout, const CbtBatch *batch, uint32 a, uint32 b,
					   MemoryContext scratch);

/* Short keys are common, and for them a call of memcmp() takes longer than the comparison. */
static inline bool
same_bytes(const char *a, const char *b, size_t size)
{
	uint64 words[4];

	if (size < sizeof(uint64) || size > 2 * sizeof(uint64))
		return size == 2 ? a[0] == b[0] && a[1] == b[1] : memcmp(a, b, size) == 0;
	memcpy(&words[0], a, sizeof(uint64));
	memcpy(&words[1], b, sizeof(uint64));
	memcpy(&words[2], a + size - sizeof(uint64), sizeof(uint64));
	memcpy(&words[3], b + size - sizeof(uint64), sizeof(uint64));
	return ((words[0] ^ words[1]) | (words[2] ^ words[3])) == 0;
}

#endif
