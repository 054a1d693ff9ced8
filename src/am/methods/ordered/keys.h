/*
 * How b3tree and buckethash store a key.  Their inserts, builds and scans all come here.  A
 * buckethash entry is that of a b3tree on one column of a word kind (column.h).
 *
 * An entry has an 8-byte prefix, a flag and an optional body.  The prefix comes from the first
 * column, and is inverted if that column descends, so most comparisons are of two integers.  NULL
 * takes the least or the greatest prefix.  A real value may have that prefix too, so the flag tells
 * the two apart.  The body holds what the prefix does not, in one of the three forms of KeyForm.
 */
#ifndef PMACCEL_ORDERED_KEYS_H
#define PMACCEL_ORDERED_KEYS_H

#include "access/itup.h"

#include "am/methods/ordered/column.h"
#include "index/b3tree/b3tree.h"

typedef enum KeyForm
{
	FORM_WORD, /* no body, but for -0 and unusual NaNs, whose bits an index-only scan returns */
	FORM_UUID, /* the body has the second half */
	FORM_TUPLE /* the body is an IndexTuple, with its size and a checksum in place of the TID */
} KeyForm;

typedef struct WordBody
{
	uint16 size;
	uint16 unused[3];
	uint64 word;
} WordBody;

typedef struct KeyLayout
{
	B3Shape shape; /* first, so that it can be cast */
	KeyForm form;
	bool is_lone_string;    /* a single column that can be compared safely whatever its bytes are */
	uint32 word_tuple_size; /* of a tuple without NULLs whose columns are all words; else zero */
	int key_count;          /* without included columns */
	TupleDesc columns_stored;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
} KeyLayout;

/* Method.make_shape and Method.encode */
extern void *keys_make_layout(Relation index);
extern void keys_encode(const void *shape, Relation index, Datum *values, bool *isnull,
						IndexEntry *entry);

/* amcanreturn: every column can be returned, by keys_tuple(). */
extern bool keys_can_return(Relation index, int column);

/* The prefix and flag for a first column's ascending prefix, or for NULL. */
static inline B3Key
keys_start(const KeyLayout *layout, uint64 prefix, bool isnull, RowId row)
{
	const Column *first = &layout->columns[0];

	if (isnull)
		return (B3Key){first->nulls_first ? 0 : UINT64_MAX, b3_tail(!first->nulls_first, row),
					   NULL};
	return (B3Key){first->descending ? ~prefix : prefix, b3_tail(first->nulls_first, row), NULL};
}

static inline WordBody
uuid_body(Datum value)
{
	return (WordBody){.size = sizeof(WordBody),
					  .word =
						  word_of_bytes(DatumGetPointer(value) + sizeof(uint64), sizeof(uint64))};
}

static inline bool
keys_is_word_tuple(const KeyLayout *layout, const void *body)
{
	return b3_body_size(body) == layout->word_tuple_size && !IndexTupleHasNulls((IndexTuple) body);
}

extern void keys_check_other_body(const KeyLayout *layout, const void *body);

/*
 * Raises an error if a tuple body from the pool is damaged, before a type's code can trip on it.
 * Words are harmless whatever their bits.
 */
static inline void
keys_check_body(const KeyLayout *layout, const void *body)
{
	if (!keys_is_word_tuple(layout, body))
		keys_check_other_body(layout, body);
}

/* A column of a checked tuple body. */
static inline Datum
keys_column(const KeyLayout *layout, const void *body, int column, bool *isnull)
{
	if (!layout->is_lone_string)
		return index_getattr((IndexTuple) body, column + 1, layout->columns_stored, isnull);
	*isnull = false;
	return PointerGetDatum((const char *) body + sizeof(IndexTupleData));
}

/* Compares the bodies of two keys that tie in prefix and flag, and are known to be sound. */
extern int keys_compare_bodies(const KeyLayout *layout, const void *a, const void *b);

/* Room for the tuple of a key that has none of its own. */
typedef struct TupleRoom
{
	uint64 words[3];
} TupleRoom;

/* Raises an error if a key from the pool is unfit for keys_tuple(). */
extern void keys_check(const KeyLayout *layout, const B3Key *key);

/* Does as much of that as our own comparisons need. */
static inline void
keys_check_for_tests(const KeyLayout *layout, const B3Key *key)
{
	if (layout->form == FORM_TUPLE && key->body != NULL)
		keys_check_body(layout, key->body);
	else
		keys_check(layout, key);
}

/* A key's values, as an IndexTuple that lies in its body or in the room. */
extern IndexTuple keys_tuple(const KeyLayout *layout, const B3Key *key, TupleRoom *room);

#endif
