/*
 * Reads a Side into the Store of groups, when the rows have ended.  input.c and shared.c call this.
 *
 * The Side's records are gathered into vectors again, and added like rows in which only the Side's
 * readers have an input.  Under DISTINCT the tree has merged each group's equal values, and every
 * record is such a row.  For percentiles it has brought each group's values together, and every
 * group is one row.
 */
#include "postgres.h"

#include "agg/fast/fast.h"
#include "agg/fast/selection.h"

static void
pass_on(FastGrouper *fast, Side *side, const uint32 *records, int count)
{
	MemoryContext outer = MemoryContextSwitchTo(fast->gathered_values);
	Store *groups = &fast->groups;
	const Vector *values = &fast->gathered[fast->key_count];
	ListCell *cell;

	store_gather(&side->store, records, count, fast->gathered);
	MemoryContextSwitchTo(outer);
	for (int i = 0; i < fast->column_count; i++)
		groups->fields[i] = &fast->gathered[side_field(fast, i)];
	for (int i = 0; i < groups->state_count; i++)
		groups->states[i].input = &null_vector;
	foreach(cell, side->readers)
	{
		Reader *reader = lfirst(cell);

		reader->state->input = reader->input != NULL ? reader->input : values;
		if (reader->input == NULL || reader->input->decimals == NULL)
			continue;
		memcpy(reader->input, values, offsetof(Vector, decimals));
		vector_decode(reader->input, reader->state->input_length, count);
	}
	store_start_states(groups, count);
	store_add(groups, list_length(fast->sets), count);
	reset_if_used(fast->gathered_values);
}

static void
drain_distinct_values(FastGrouper *fast, Side *side)
{
	CbtGroup series;

	while (store_read(&side->store, &series))
		for (uint32 done = 0; done < series.count; done += VECTOR_ROWS)
			pass_on(fast, side, series.records + done, (int) Min(series.count - done, VECTOR_ROWS));
}

/* Reads the rest of the group, and puts its percentiles in a row of the readers' vectors. */
static void
compute_percentiles(FastGrouper *fast, Side *side, Selection *selection, CbtGroup *group, int row)
{
	Store *store = &side->store;
	ListCell *cell;

	do
		selection_add(selection, store->batch, &store->layout.fields[fast->key_count],
					  group->records, group->count);
	while (!group->ends && store_read(store, group));
	foreach(cell, side->readers)
	{
		Reader *reader = lfirst(cell);

		reader->input->values[row] = selection_percentile(
			selection, reader->fraction, reader->is_continuous, &reader->input->nulls[row]);
	}
	selection_clear(selection);
}

static void
drain_percentiles(FastGrouper *fast, Side *side)
{
	uint32 leaders[VECTOR_ROWS];
	int count = 0;
	Selection selection;
	CbtGroup group;

	selection_begin(&selection, side->ordering);
	while (store_read(&side->store, &group))
	{
		compute_percentiles(fast, side, &selection, &group, count);
		leaders[count++] = group.leader;

		/* After the batch's last group, the next read overwrites the leaders. */
		if (count == VECTOR_ROWS || group.following == 0)
		{
			storage_note_memory(&side->store.storage, selection.room * sizeof(uint64));
			pass_on(fast, side, leaders, count);
			count = 0;
		}
	}
	side->selection_disk = Max(side->selection_disk, selection.file_size);
	pfree(selection.values);
}

void
side_drain(FastGrouper *fast, Side *side)
{
	if (side->store.merges)
		drain_distinct_values(fast, side);
	else
		drain_percentiles(fast, side);
}

void
side_finish(FastGrouper *fast, Side *side)
{
	storage_add_usage(&side->store.storage, side->store.tree, &fast->side_usage);
	fast->side_usage.disk += side->selection_disk;
	side->selection_disk = 0;
	store_reset(&side->store);
}
