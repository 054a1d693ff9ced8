/*
 * Encodes, compares and decodes the keys of b3tree and buckethash; see keys.h.
 *
 * A type's comparison function trusts its arguments, and could crash on a damaged one.  So a tuple
 * body carries a checksum, which is tested before any such function sees it.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/lsyscache.h"

#include "am/methods/ordered/keys.h"
#include "am/pools/handle.h"

/* btree's limit, so that every key that it takes fits here too. */
#define MAX_TUPLE_SIZE 2704

/* Keys of a fixed size up to this get pages of twice the least size. */
#define MAX_SMALL_TUPLE 32

StaticAssertDecl(MAX_TUPLE_SIZE <= B3_MAX_BODY(B3_MAX_PAGE_SIZE), "the longest key fits a page");

/* Overlays an IndexTupleData.  The entry has the TID, so those six bytes are free for us. */
typedef struct TupleHead
{
	uint16 size;
	uint16 checksum[2];
	uint16 info; /* IndexTupleData.t_info */
} TupleHead;

static pg_crc32c
tuple_checksum(const TupleHead *head)
{
	pg_crc32c checksum = (pg_crc32c) head->size << 16 | head->info;

	COMP_CRC32C(checksum, head + 1, head->size - sizeof(TupleHead));
	return checksum;
}

/*
 * An uncompressed string that ends within its tuple is safe to compare whatever its bytes are, so a
 * descent can skip the checksum.
 */
static inline bool
is_harmless_string(const TupleHead *head)
{
	const char *string = (const char *) (head + 1);
	size_t room = head->size - sizeof(TupleHead);

	if (room == 0 || VARATT_IS_1B_E(string))
		return false;
	if (VARATT_IS_1B(string))
		return VARSIZE_1B(string) <= room;
	return VARATT_IS_4B_U(string) && VARSIZE_4B(string) >= VARHDRSZ && VARSIZE_4B(string) <= room;
}

static void
require_checksum(const TupleHead *head)
{
	pg_crc32c checksum = tuple_checksum(head);

	if (memcmp(head->checksum, &checksum, sizeof(checksum)) != 0)
		handle_raise_damage("a key has a wrong checksum");
}

void
keys_check_other_body(const KeyLayout *layout, const void *body)
{
	if (!layout->is_lone_string || !is_harmless_string(body))
		require_checksum(body);
}

static uint64
body_word(const void *body)
{
	if (b3_body_size(body) != sizeof(WordBody))
		handle_raise_damage("a key has the wrong size");
	return ((const WordBody *) body)->word;
}

static inline int
compare_word_tuples(const KeyLayout *layout, const char *a, const char *b)
{
	for (int i = 1; i < layout->key_count; i++)
	{
		const Column *column = &layout->columns[i];
		uint64 a_word = word_at(column->kind, a + column->offset);
		uint64 b_word = word_at(column->kind, b + column->offset);

		if (a_word != b_word)
			return (a_word < b_word) != column->descending ? -1 : 1;
	}
	return 0;
}

int
keys_compare_bodies(const KeyLayout *layout, const void *a, const void *b)
{
	if (layout->form == FORM_UUID)
		return column_direct(&layout->columns[0], compare_words(body_word(a), body_word(b)));
	if (keys_is_word_tuple(layout, a) && keys_is_word_tuple(layout, b))
		return compare_word_tuples(layout, a, b);
	for (int i = kind_is_word(layout->columns[0].kind); i < layout->key_count; i++)
	{
		const Column *column = &layout->columns[i];
		bool a_is_null;
		bool b_is_null;
		Datum a_value = keys_column(layout, a, i, &a_is_null);
		Datum b_value = keys_column(layout, b, i, &b_is_null);
		int order = a_is_null || b_is_null
						? column_compare_nulls(column, a_is_null, b_is_null)
						: column_direct(column, column_compare(column, a_value, b_value));

		if (order != 0)
			return order;
	}
	return 0;
}

/* B3Shape.compare.  The tree calls it for two keys that tie in prefix and flag. */
static int
compare_stored(const void *shape, const void *stored, const void *key)
{
	const KeyLayout *layout = shape;

	if (keys_is_word_tuple(layout, stored) && keys_is_word_tuple(layout, key))
		return compare_word_tuples(layout, stored, key);
	if (layout->form == FORM_TUPLE)
	{
		keys_check_body(layout, stored);
		keys_check_body(layout, key);
	}
	return keys_compare_bodies(layout, stored, key);
}

static uint32
tuple_page_size(TupleDesc columns)
{
	size_t size = MAXALIGN(sizeof(IndexTupleData) + sizeof(IndexAttributeBitMapData));

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attlen < 0)
			return B3_MAX_PAGE_SIZE;
		size = att_align_nominal(size, column->attalign) + column->attlen;
	}
	return size <= MAX_SMALL_TUPLE ? 2 * B3_MIN_PAGE_SIZE : B3_MAX_PAGE_SIZE;
}

/* Also sets the offsets of the key columns. */
static uint32
word_tuple_size(KeyLayout *layout)
{
	size_t size = sizeof(IndexTupleData);

	for (int i = 0; i < layout->columns_stored->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(layout->columns_stored, i);

		if (!column->attbyval || (i < layout->key_count && !kind_is_word(layout->columns[i].kind)))
			return 0;
		size = att_align_nominal(size, column->attalign);
		if (i < layout->key_count)
			layout->columns[i].offset = (uint16) size;
		size += column->attlen;
	}
	return MAXALIGN(size);
}

/*
 * Recovery and pmaccel_check() compare an entry with a fresh encoding of its row.  So a value must
 * always encode alike, whatever the table's storage options are or become.
 */
static TupleDesc
describe_stored_columns(Relation index)
{
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(index));

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attlen != -1)
			continue;
		column->attstorage = get_typstorage(column->atttypid);
		column->attcompression = TOAST_PGLZ_COMPRESSION;
		refresh_attribute(columns, i);
	}
	return columns;
}

void *
keys_make_layout(Relation index)
{
	int key_count = IndexRelationGetNumberOfKeyAttributes(index);
	KeyLayout *layout = palloc0(sizeof(KeyLayout) + key_count * sizeof(Column));
	bool is_lone = IndexRelationGetNumberOfAttributes(index) == 1;
	ColumnKind first;

	layout->key_count = key_count;
	layout->columns_stored = describe_stored_columns(index);
	for (int i = 0; i < key_count; i++)
		column_describe(&layout->columns[i], index, i);
	first = layout->columns[0].kind;
	layout->is_lone_string = is_lone && (kind_is_bytes(first) || first == KIND_COLLATED_TEXT);
	if (key_count > 1 || !kind_is_word(first))
		layout->shape.compare = compare_stored;
	if (is_lone && kind_is_word(first))
	{
		layout->form = FORM_WORD;
		layout->shape.page_size = B3_MIN_PAGE_SIZE;
	}
	else
	{
		layout->form = is_lone && first == KIND_UUID ? FORM_UUID : FORM_TUPLE;
		layout->shape.page_size = tuple_page_size(layout->columns_stored);
		layout->word_tuple_size = word_tuple_size(layout);
	}
	return layout;
}

static TupleHead *
encode_tuple(const KeyLayout *layout, Relation index, const Datum *values, bool *isnull)
{
	TupleDesc columns = layout->columns_stored;
	Datum plain[INDEX_MAX_KEYS];
	TupleHead *head;
	pg_crc32c checksum;

	for (int i = 0; i < columns->natts; i++)
		plain[i] = isnull[i] || TupleDescAttr(columns, i)->attlen != -1
					   ? values[i]
					   : PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
	head = (TupleHead *) index_form_tuple(columns, plain, isnull);
	head->size = head->info & INDEX_SIZE_MASK;
	if (head->size > MAX_TUPLE_SIZE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("index row size %u exceeds b3tree maximum %d for index \"%s\"", head->size,
					   MAX_TUPLE_SIZE, RelationGetRelationName(index)),
				errdetail("The key is too long, even when compressed."),
				errhint("Index a hash or a leading part of the value instead."));
	checksum = tuple_checksum(head);
	memcpy(head->checksum, &checksum, sizeof(checksum));
	return head;
}

static WordBody *
keep_body(WordBody body)
{
	WordBody *kept = palloc(sizeof(WordBody));

	*kept = body;
	return kept;
}

/* True for -0 and for unusual NaNs, which share their word with another value. */
static bool
word_loses_bits(ColumnKind kind, uint64 word, Datum value)
{
	if (kind == KIND_FLOAT4)
		return (uint32) word_value(kind, word) != (uint32) value;
	return kind == KIND_FLOAT8 && word_value(kind, word) != value;
}

void
keys_encode(const void *shape, Relation index, Datum *values, bool *isnull, IndexEntry *entry)
{
	const KeyLayout *layout = shape;
	const Column *first = &layout->columns[0];
	uint64 prefix = isnull[0] ? 0 : column_prefix(first, values[0]);
	B3Key key = keys_start(layout, prefix, isnull[0], 0);

	entry->prefix = key.prefix;
	entry->flag = b3_flag(&key);
	if (isnull[0] && layout->columns_stored->natts == 1)
		return;
	if (layout->form == FORM_TUPLE)
		entry->body = encode_tuple(layout, index, values, isnull);
	else if (layout->form == FORM_UUID)
		entry->body = keep_body(uuid_body(values[0]));
	else if (word_loses_bits(first->kind, prefix, values[0]))
		entry->body = keep_body((WordBody){
			.size = sizeof(WordBody),
			.word = first->kind == KIND_FLOAT4 ? (uint32) values[0] : (uint64) values[0]});
	entry->size = b3_body_size(entry->body);
}

void
keys_check(const KeyLayout *layout, const B3Key *key)
{
	bool is_lone_null =
		b3_flag(key) != layout->columns[0].nulls_first && layout->columns_stored->natts == 1;

	if (key->body == NULL)
	{
		if (layout->form != FORM_WORD && !is_lone_null)
			handle_raise_damage("a key has lost its body");
	}
	else if (layout->form == FORM_TUPLE)
		require_checksum(key->body);
	else
		body_word(key->body);
}

bool
keys_can_return(Relation index, int column)
{
	return true;
}

IndexTuple
keys_tuple(const KeyLayout *layout, const B3Key *key, TupleRoom *room)
{
	const Column *first = &layout->columns[0];
	uint64 prefix = first->descending ? ~key->prefix : key->prefix;
	IndexTuple tuple = (IndexTuple) room;

	if (layout->form == FORM_TUPLE && key->body != NULL)
		return (IndexTuple) key->body;
	*room = (TupleRoom){0};
	tuple->t_info = sizeof(TupleRoom);
	if (b3_flag(key) != first->nulls_first)
		tuple->t_info |= INDEX_NULL_MASK;
	else if (layout->form == FORM_WORD)
		store_att_byval(&room->words[1],
						key->body != NULL ? (Datum) body_word(key->body)
										  : word_value(first->kind, prefix),
						TupleDescAttr(layout->columns_stored, 0)->attlen);
	else
	{
		room->words[1] = pg_hton64(prefix);
		room->words[2] = pg_hton64(body_word(key->body));
	}
	return tuple;
}
