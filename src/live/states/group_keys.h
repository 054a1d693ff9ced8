/*
 * The keys of a live view's groups: hashing them, and comparing them.  Writers and readers must
 * give one hash to all keys that GROUP BY finds equal, such as 1.0 and 1.00.
 */
#ifndef PMACCEL_LIVE_GROUP_KEYS_H
#define PMACCEL_LIVE_GROUP_KEYS_H

#include "fmgr.h"
#include "nodes/parsenodes.h"

#include "live/states/encoding.h"
#include "pmem/hash.h"

/* No group has this hash.  It is that of the view's own header. */
#define HEADER_HASH 0

/* The hash of no keys, to which hash_extend() adds them one by one. */
#define EMPTY_HASH GOLDEN_WORD

#define NULL_KEY_HASH UINT64_C(0x6a09e667f3bcc909)

typedef enum KeyHashing
{
	HASHING_WORD, /* the value itself, so integers of any width hash alike */
	HASHING_FUNCTION,
	HASHING_NARROW_FUNCTION, /* the type has only a hash of 32 bits */
	HASHING_BYTES            /* it has none, but equal values have equal bytes */
} KeyHashing;

typedef struct GroupKey
{
	Expr *expression;
	SortGroupClause *clause;
	Oid base_type;
	Oid collation;
	Oid btree_family; /* or InvalidOid */
	ValueType type;
	KeyHashing hashing;
	FmgrInfo hash;
	FmgrInfo equal;
} GroupKey;

/* Returns NULL, or the reason why no live view can have this key. */
extern const char *group_key_init(GroupKey *key, Node *expression, SortGroupClause *clause);

extern uint64 group_key_hash(GroupKey *key, Datum value);

/* Neither value is null. */
extern bool group_key_equals(GroupKey *key, Datum a, Datum b);

static inline uint64
hash_extend(uint64 hash, uint64 key_hash)
{
	uint64 extended = mix_word(hash + key_hash);

	return extended != HEADER_HASH ? extended : EMPTY_HASH;
}

/* For qsort(). */
static inline int
compare_hashes(const void *a, const void *b)
{
	return (*(const uint64 *) a > *(const uint64 *) b) -
		   (*(const uint64 *) a < *(const uint64 *) b);
}

#endif
