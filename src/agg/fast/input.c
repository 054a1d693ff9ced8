/*
 * Reads the child's rows into the fast grouper's Stores, when node.c calls fast_fill().
 */
#include "postgres.h"

#include "miscadmin.h"

#include "agg/fast/fast.h"

/* Points the Store of groups at the columns as they are in one grouping set. */
static void
choose_set(FastGrouper *fast, int set, int count)
{
	const Vector **fields = fast->groups.fields;
	int first_key = fast_numbers_sets(fast);
	ListCell *cell;

	for (int i = 0; i < fast->column_count; i++)
		fields[i] = i >= first_key && i < fast->key_count ? &null_vector : fast->columns[i];
	foreach(cell, (List *) list_nth(fast->sets, set))
		fields[first_key + lfirst_int(cell)] = fast->columns[first_key + lfirst_int(cell)];
	for (int i = 0; i < count && fast_numbers_sets(fast); i++)
		fast->set_numbers->values[i] = Int32GetDatum(set);
}

static void
add_rows(FastGrouper *fast, int count)
{
	ListCell *cell;

	for (int i = 0; i < fast->groups.state_count; i++)
		fast->groups.states[i].input = fast->inputs[i];
	if (fast->needs_rows)
		store_start_states(&fast->groups, count);
	for (int set = 0; set < list_length(fast->sets); set++)
	{
		CHECK_FOR_INTERRUPTS();
		choose_set(fast, set, count);
		if (fast->needs_rows)
			store_add(&fast->groups, set, count);
		foreach(cell, fast->sides)
		{
			Side *side = lfirst(cell);

			for (int i = 0; i < fast->column_count; i++)
				side->store.fields[side_field(fast, i)] = fast->groups.fields[i];
			side->store.fields[fast->key_count] = side->values;
			store_add(&side->store, set, count);
		}
	}
}

/* A grouping set without keys has its one group even if there are no rows. */
static void
add_empty_groups(FastGrouper *fast)
{
	for (int i = 0; i < fast->groups.state_count; i++)
		fast->groups.states[i].input = &null_vector;
	store_start_states(&fast->groups, 1);
	for (int set = 0; set < list_length(fast->sets); set++)
	{
		if (list_nth(fast->sets, set) != NIL)
			continue;
		choose_set(fast, set, 1);
		for (int i = fast->key_count; i < fast->column_count; i++)
			fast->groups.fields[i] = &null_vector;
		store_add(&fast->groups, set, 1);
	}
}

static void
allow_files(FastGrouper *fast)
{
	ListCell *cell;

	cbt_allow_file(fast->groups.tree);
	foreach(cell, fast->sides)
		cbt_allow_file(((Side *) lfirst(cell))->store.tree);
}

void
fast_read_child(FastGrouper *fast)
{
	uint64 rows = 0;

	feed_begin(fast->feed);
	for (int count; (count = feed_next(fast->feed)) > 0;)
	{
		rows += count;
		if (fast->sorted_rows > 0 && rows > fast->sorted_rows)
			allow_files(fast);
		add_rows(fast, count);
	}
	if (rows == 0)
		add_empty_groups(fast);
}

void
fast_fill(FastGrouper *fast)
{
	ListCell *cell;

	store_begin(&fast->groups);
	foreach(cell, fast->sides)
		store_begin(&((Side *) lfirst(cell))->store);
	if (fast_shares_work(fast))
	{
		fast_fill_shared(fast);
		return;
	}
	fast_read_child(fast);
	foreach(cell, fast->sides)
	{
		side_drain(fast, lfirst(cell));
		side_finish(fast, lfirst(cell));
	}
}

void
fast_reset(FastGrouper *fast)
{
	ListCell *cell;

	exchange_leave(&fast->exchange);
	store_reset(&fast->groups);
	foreach(cell, fast->sides)
		store_reset(&((Side *) lfirst(cell))->store);
	fast->side_usage = (Usage){0};
	fast->series.count = 0;
	fast->gathered_count = fast->returned_count = 0;
}
