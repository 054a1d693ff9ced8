/*
 * The bulk build of a b3tree index, for CREATE INDEX and for a rebuild.  am/repair/draft.c calls it
 * through Method.build_begin, build_add and build_finish.  The entries come in order.  It checks
 * uniqueness between neighbours, and fills pages from left to right.
 */
#include "postgres.h"

#include "nodes/execnodes.h"

#include "am/methods/b3tree/callbacks.h"
#include "am/methods/ordered/keys.h"
#include "am/unique.h"
#include "common/compat.h"

typedef struct Load
{
	Relation index;
	const KeyLayout *layout;
	B3Builder *builder;

	bool checks_unique;
	bool has_alive;
	B3Key last_alive;
	uint64 last_body[B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64)];
} Load;

static int
compare_bodies(const void *layout, const void *a, const void *b)
{
	return keys_compare_bodies(layout, a, b);
}

/* The first column's bytes, or NULL if it is null or compressed. */
static const char *
first_string(const void *context, const void *body, size_t *length)
{
	const KeyLayout *layout = context;
	bool isnull;
	const struct varlena *string =
		(struct varlena *) DatumGetPointer(keys_column(layout, body, 0, &isnull));

	if (isnull || VARATT_IS_COMPRESSED(string))
		return NULL;
	*length = column_significant_length(&layout->columns[0], string);
	return VARDATA_ANY(string);
}

SortOrder
b3tree_load_order(const void *shape)
{
	const KeyLayout *layout = shape;

	return (SortOrder){
		.compare_bodies = layout->shape.compare != NULL ? compare_bodies : NULL,
		.first_string = kind_is_bytes(layout->columns[0].kind) ? first_string : NULL,
		.strings_descend = layout->columns[0].descending,
		.context = layout,
	};
}

void *
b3tree_load_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	const B3Options *options = (const B3Options *) index->rd_options;
	Load *load = palloc0(sizeof(Load));

	load->index = index;
	load->layout = target->shape;
	load->checks_unique = info != NULL && info->ii_Unique;
	load->builder =
		b3tree_build_begin(target, options != NULL ? options->fillfactor : B3_DEFAULT_FILL_PERCENT,
						   options != NULL && !options->deduplicate_items);
	return load;
}

static bool
keys_are_equal(const KeyLayout *layout, const B3Key *a, const B3Key *b)
{
	return a->prefix == b->prefix && b3_flag(a) == b3_flag(b) &&
		   (layout->shape.compare == NULL || a->body == NULL ||
			keys_compare_bodies(layout, a->body, b->body) == 0);
}

/* Dead rows may lie between two live duplicates, so compare with the last live key. */
static void
check_unique(Load *load, const B3Key *key)
{
	if (load->has_alive && keys_are_equal(load->layout, &load->last_alive, key))
	{
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];
		TupleRoom room;

		index_deform_tuple(keys_tuple(load->layout, key, &room), RelationGetDescr(load->index),
						   values, isnull);
		unique_refuse_build(load->index, values, isnull);
	}
	load->last_alive = b3_key_copy(key, load->last_body);
	load->has_alive = true;
}

PoolStatus
b3tree_load_add(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;
	B3Key key = b3_key_of(entry);

	if (load->checks_unique && alive)
		check_unique(load, &key);
	return b3tree_build_add(load->builder, &key);
}

PoolStatus
b3tree_load_finish(void *state)
{
	return b3tree_build_finish(((Load *) state)->builder);
}
