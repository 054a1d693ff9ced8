/*
 * The bulk build of a b3tree index: sort, check uniqueness, and fill pages.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/index.h"
#include "commands/progress.h"
#include "nodes/execnodes.h"
#include "pgstat.h"

#include "am/b3tree/callbacks.h"
#include "am/b3tree/sorter.h"
#include "compat.h"

#define KEYS_BETWEEN_REPORTS 4096

typedef struct Load
{
	PoolIndex *target;
	Relation index;
	const KeyLayout *layout;
	bool reports_progress;
	Sorter *sorter;
	int64 added;
	int64 written;
	B3Builder *builder;
	PoolStatus status;

	bool checks_unique;
	bool has_alive;
	SortItem last_alive;
	uint64 last_body[B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64)];
} Load;

static void
warn_of_unique_limits(Relation index, const IndexInfo *info)
{
	bool is_new = info->ii_Concurrent || index->rd_createSubid != InvalidSubTransactionId;

	if (UNIQUE_INDEXES_ARE_FIRST_CLASS || !is_new ||
		ReindexIsProcessingIndex(RelationGetRelid(index)))
		return;
	ereport(
		WARNING, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("unique index \"%s\" keeps INSERT ... ON CONFLICT from working on its table",
			   RelationGetRelationName(index)),
		errdetail(
			"Before version 18, PostgreSQL expects every unique index to be a btree. Foreign keys to the table may be refused too, unless its primary key is older than this index."),
		errhint("Use btree for this index if you need either."));
}

static size_t
most_rows(Relation index)
{
	Relation heap = table_open(index->rd_index->indrelid, NoLock);
	size_t blocks = RelationGetNumberOfBlocks(heap);

	table_close(heap, NoLock);
	return blocks * MaxHeapTuplesPerPage;
}

void *
b3tree_load_begin(PoolIndex *target, Relation index, const IndexInfo *info)
{
	Load *load = palloc0(sizeof(Load));

	load->target = target;
	load->index = index;
	load->layout = target->shape;
	load->reports_progress = info != NULL;
	load->checks_unique = info != NULL && info->ii_Unique;
	load->sorter = sorter_begin(load->layout, most_rows(index));
	if (load->checks_unique)
		warn_of_unique_limits(index, info);
	return load;
}

void
b3tree_load_add(void *state, const IndexEntry *entry, bool alive)
{
	Load *load = state;
	B3Key key = b3_key_of(entry);
	SortItem item = sort_item_of(&key, alive);

	sorter_add(load->sorter, &item);
	load->added++;
}

static void
report_duplicate_unless_exempt(const Load *load, const B3Key *key)
{
	Relation index = load->index;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	TupleRoom room;
	char *description;

	index_deform_tuple(keys_tuple(load->layout, key, &room), RelationGetDescr(index), values,
					   isnull);
	if (b3tree_exempt_from_unique(index, isnull))
		return;
	description = BuildIndexValueDescription(index, values, isnull);
	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("could not create unique index \"%s\"", RelationGetRelationName(index)),
			description != NULL ? errdetail("Key %s is duplicated.", description)
								: errdetail("Duplicate keys exist."),
			errtableconstraint(table_open(index->rd_index->indrelid, NoLock),
							   RelationGetRelationName(index)));
}

static void
write_item(void *state, const SortItem *item)
{
	Load *load = state;
	B3Key key = sort_item_key(item);

	if (load->checks_unique && sort_item_is_alive(item))
	{
		if (load->has_alive && sort_item_compare_keys(load->layout, &load->last_alive, item) == 0)
			report_duplicate_unless_exempt(load, &key);
		load->last_alive = b3_key_copy(item, load->last_body);
		load->has_alive = true;
	}
	if (load->status == POOL_OK)
		load->status = b3tree_build_add(load->builder, &key);
	if (++load->written % KEYS_BETWEEN_REPORTS != 0)
		return;
	pool_pause(load->target->pool);
	if (load->reports_progress)
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, load->written);
}

PoolStatus
b3tree_load_finish(void *state)
{
	Load *load = state;
	const B3Options *options = (const B3Options *) load->index->rd_options;

	if (load->reports_progress)
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, load->added);
	load->builder = b3tree_build_begin(load->target, options != NULL ? options->fillfactor
																	 : B3_DEFAULT_FILL_PERCENT);
	sorter_drain(load->sorter, write_item, load);
	POOL_TRY(load->status);
	return b3tree_build_finish(load->builder);
}
