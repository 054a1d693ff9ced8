/*
 * Google's sparse hash table behind a C interface.
 */
#include "sparse_table.h"

#include <sparsehash/sparse_hash_map>

struct SparseTable
{
	struct Totals
	{
		uint64_t count;
		uint64_t sum;
	};

	google::sparse_hash_map<uint64_t, Totals> groups;
};

SparseTable *
sparse_table_create(void)
{
	return new SparseTable;
}

void
sparse_table_add(SparseTable *table, uint64_t key, uint64_t value)
{
	SparseTable::Totals &totals = table->groups[key];

	totals.count++;
	totals.sum += value;
}

void
sparse_table_finish(SparseTable *table, GroupVisitor visit, void *context)
{
	for (const auto &[key, totals] : table->groups)
		visit(context, key, totals.count, totals.sum);
	delete table;
}
