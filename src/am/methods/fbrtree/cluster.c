/*
 * One pass over the tree, kept in a temporary file.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buffile.h"

#include "am/check.h"
#include "am/methods/fbrtree/cluster.h"
#include "am/pools/handle.h"
#include "am/repair/readiness.h"

struct ClusterRows
{
	BufFile *file;
	uint64 unread;
};

static void
write_rows(void *context, const FbrMatch *matches, uint32_t count)
{
	ClusterRows *rows = context;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 0; i < count; i++)
	{
		RowId row = matches[i].row;

		handle_require_row(row);
		BufFileWrite(rows->file, &row, sizeof(row));
	}
	rows->unread += count;
}

ClusterRows *
cluster_rows_begin(Relation heap, Relation index, const FbrQuery *query)
{
	IndexHandle *handle = handle_get(index);
	ClusterRows *rows = palloc0(sizeof(ClusterRows));

	/* CLUSTER keeps only the rows that the scan returns, so a fault here would destroy data. */
	check_entries(heap, index);
	rows->file = BufFileCreateTemp(false);
	handle_begin_read(handle, index);
	handle_end(handle, index, fbrtree_search(&handle->index, query, write_rows, rows));
	if (BufFileSeek(rows->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind temporary file"));
	return rows;
}

bool
cluster_rows_next(ClusterRows *rows, ItemPointer tid)
{
	RowId row;

	if (rows->unread == 0)
		return false;
	if (BufFileRead(rows->file, &row, sizeof(row)) != sizeof(row))
		ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("unexpected end of temporary file"));
	rows->unread--;
	row_to_tid(row, tid);
	return true;
}

void
cluster_rows_end(ClusterRows *rows)
{
	BufFileClose(rows->file);
	pfree(rows);
}
