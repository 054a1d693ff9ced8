/*
 * Reads the whole tree in one pass, and keeps the TIDs in a temporary file; see cluster.h.  The
 * pass cannot be suspended, and CLUSTER takes one row at a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buffile.h"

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

		BufFileWrite(rows->file, &row, sizeof(row));
	}
	rows->unread += count;
}

ClusterRows *
cluster_rows_begin(Relation index, const FbrQuery *query)
{
	IndexHandle *handle = handle_get(index);
	ClusterRows *rows = palloc0(sizeof(ClusterRows));

	rows->file = BufFileCreateTemp(false);
	handle_begin_read(handle, index);
	handle_end(handle, index, fbrtree_search(&handle->index, query, write_rows, rows));
	if (BufFileSeek(rows->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind temporary file"));
	return rows;
}

bool
cluster_rows_next(ClusterRows *rows, RowId *row)
{
	if (rows->unread == 0)
		return false;
	if (BufFileRead(rows->file, row, sizeof(RowId)) != sizeof(RowId))
		ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("unexpected end of temporary file"));
	rows->unread--;
	return true;
}

void
cluster_rows_end(ClusterRows *rows)
{
	BufFileClose(rows->file);
	pfree(rows);
}
