/*
 * Turns the values of a cceh or wbtree key into its hash, for inserts, builds and probes.c.
 *
 * Each value first becomes a "field" of up to 64 bits, which is the same for equal values.  If a
 * key's fields are its values' own bits and together fit one word, the key is "packed".  Its hash
 * is then a bijection of that word, so a match needs no recheck, and an index-only scan can get the
 * values back.
 *
 * An entry's flag says that some field is not its value's bits.  Either the value is NULL, or it is
 * -0 or an unusual NaN, which take the field of the float that they equal.  Only the table knows
 * which.
 */
#ifndef PMACCEL_HASHED_FIELDS_H
#define PMACCEL_HASHED_FIELDS_H

#include "access/itup.h"
#include "access/stratnum.h"
#include "fmgr.h"
#include "utils/rel.h"

#include "am/methods/hashed/hashed.h"
#include "common/equality.h"
#include "index/wbtree/wbtree.h"

/* Equality has btree's strategy number, which PostgreSQL assumes of a replica identity index. */
#define HASHED_EQUAL_STRATEGY BTEqualStrategyNumber

/* The support functions of a hash index.  A column uses the 64-bit one if its class has it. */
#define HASHED_HASH32_PROC 1
#define HASHED_HASH64_PROC 2

/*
 * A column's kind follows from its equality function and not from its type, so any operator class
 * that is built on a known function gets the fast path.
 */
typedef enum FieldKind
{
	FIELD_HASH,     /* the result of the class's hash function */
	FIELD_OWN_HASH, /* equality_hash(), because that function would split equal values */
	FIELD_BITS,     /* equal values are equal bytes */
	FIELD_INTEGER,
	FIELD_FLOAT
} FieldKind;

typedef struct FieldColumn
{
	FieldKind kind;
	int width; /* of the field, in bytes */
	bool by_value;
	Oid family;
	Oid type; /* that its operator class is declared for */
	Oid collation;
	bool is_nondeterministic; /* of its collation */
	int16 hash_proc;
	FmgrInfo hash;     /* for FIELD_HASH */
	Equality equality; /* for FIELD_OWN_HASH */
	FmgrInfo equal;

	/* The bits of fields_traces() that depend on this column alone; perhaps none. */
	uint64 trace_mask;

	/* If the key is packed: where the field lies in the word, and the value in an index tuple. */
	int shift;
	uint32 tuple_offset;
} FieldColumn;

typedef struct FieldLayout
{
	union
	{
		CcehShape cceh;
		WbShape wbtree;
	} shape; /* first, so that it can be cast */
	const HashedStructure *structure;
	bool is_packed;
	bool has_floats;
	uint16 tuple_size;
	int column_count;
	FieldColumn columns[FLEXIBLE_ARRAY_MEMBER];
} FieldLayout;

/* For Method.make_shape, which then fills in the shape. */
extern FieldLayout *fields_make_layout(Relation index, const HashedStructure *structure);

/* Needs only the catalogs. */
extern bool fields_are_packed(Relation index);

extern void fields_encode(const void *shape, Relation index, Datum *values, bool *isnull,
						  IndexEntry *entry);

static inline uint64
field_mask(const FieldColumn *column)
{
	return PG_UINT64_MAX >> (64 - BITS_PER_BYTE * column->width);
}

/*
 * The field of a NULL.  Any bits would do, but a lookup of the value that has these must skip all
 * the NULLs, so they should be rare.
 */
static inline uint64
field_of_null(const FieldColumn *column)
{
	return UINT64CONST(0xa5a5a5a5a5a5a5a5) & field_mask(column);
}

/* For a value of the column's own type. */
extern uint64 field_of(const FieldColumn *column, Datum value);

/* Calls a hash function of the kind that the column uses. */
extern uint64 field_by_function(const FieldColumn *column, FmgrInfo *function, Datum value);

extern uint64 fields_hash(const FieldLayout *layout, const uint64 *fields);

/*
 * A column's "trace" is those bits of a hash that depend on that column alone.  A scan that lacks a
 * condition on some column reads the whole index, and filters entries by the traces of the others.
 */
static inline uint64
fields_traces(const FieldLayout *layout, uint64 hash)
{
	return layout->is_packed ? unmix_word(hash) : hash;
}

static inline uint64
field_trace(const FieldLayout *layout, const FieldColumn *column, uint64 field)
{
	return (layout->is_packed ? field << column->shift : mix_word(field)) & column->trace_mask;
}

/* A header, eight bytes of values with their padding, and a word to spare. */
typedef union PackedTuple
{
	IndexTupleData header;
	uint64 words[4];
} PackedTuple;

/* The values of an unflagged entry. */
extern IndexTuple fields_unpack(const FieldLayout *layout, uint64 hash, PackedTuple *room);

#endif
