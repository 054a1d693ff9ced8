/*
 * A set of rows in private memory, each with one flag.  It is PostgreSQL's simplehash.
 */
#ifndef PMACCEL_ROW_SET_H
#define PMACCEL_ROW_SET_H

#include "index/index_ops.h"

typedef struct RowSetMember
{
	RowId row;
	char status;
	bool is_marked;
} RowSetMember;

/* At the worst moment, as the table doubles. */
#define ROW_SET_BYTES_PER_ROW (4 * sizeof(RowSetMember))

#define SH_PREFIX row_set
#define SH_ELEMENT_TYPE RowSetMember
#define SH_KEY_TYPE RowId
#define SH_KEY row
#define SH_HASH_KEY(table, key) ((uint32) mix_word(key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static inline row_set_hash *
row_set_begin(void)
{
	return row_set_create(CurrentMemoryContext, 256, NULL);
}

static inline void
row_set_add(row_set_hash *set, RowId row)
{
	bool found;

	row_set_insert(set, row, &found)->is_marked = false;
}

#endif
