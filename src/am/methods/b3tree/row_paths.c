/*
 * The planner makes a row comparison an index condition only if IndexOptInfo.relam is btree's,
 * though it then goes by the index's own operator families.  So where a table has such a condition,
 * we have it make paths once more, for copies of the b3trees that pose as btrees.  row_members.c
 * deals with the executor.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "optimizer/paths.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/methods/b3tree/callbacks.h"
#include "am/methods/b3tree/row_paths.h"

static set_rel_pathlist_hook_type next_hook;

static bool
is_a_column(Node *operand, IndexOptInfo *index)
{
	for (int column = 0; column < index->nkeycolumns; column++)
		if (match_index_to_operand(operand, column, index))
			return true;
	return false;
}

/* Is there a row comparison that begins with one of the index's columns, perhaps under an OR? */
static bool
compares_row(List *conditions, IndexOptInfo *index)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *condition = IsA(lfirst(cell), RestrictInfo)
							  ? (Node *) lfirst_node(RestrictInfo, cell)->clause
							  : lfirst(cell);
		const RowCompareExpr *row = (RowCompareExpr *) condition;

		if (IsA(condition, BoolExpr) && compares_row(((BoolExpr *) condition)->args, index))
			return true;
		if (IsA(condition, RowCompareExpr) &&
			(is_a_column(linitial(row->largs), index) || is_a_column(linitial(row->rargs), index)))
			return true;
	}
	return false;
}

static bool
has_all_operators(Oid family, Oid btree_family)
{
	CatCList *members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(btree_family));
	bool has_all = true;

	for (int i = 0; has_all && i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		has_all = get_op_opfamily_strategy(member->amopopr, family) == member->amopstrategy;
	}
	ReleaseSysCacheList(members);
	return has_all;
}

/*
 * The planner joins a btree by an equality only if its family is one of that equality's btree
 * families.  So for joins a column takes the family that it sorts by, if ours can do all that does.
 */
static IndexOptInfo *
pose_as_btree(const IndexOptInfo *index)
{
	IndexOptInfo *copy = makeNode(IndexOptInfo);

	*copy = *index;
	copy->relam = BTREE_AM_OID;
	copy->opfamily = palloc(index->nkeycolumns * sizeof(Oid));
	for (int i = 0; i < index->nkeycolumns; i++)
		copy->opfamily[i] = index->rel->has_eclass_joins &&
									has_all_operators(index->opfamily[i], index->sortopfamily[i])
								? index->sortopfamily[i]
								: index->opfamily[i];
	return copy;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry)
{
	List *indexes = table->indexlist;
	List *originals = NIL;
	List *copies = NIL;
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, table, number, entry);
	if (entry->inh || entry->tablesample != NULL || IS_DUMMY_REL(table))
		return;
	foreach(cell, indexes)
	{
		IndexOptInfo *index = lfirst(cell);

		if ((void (*)(void)) index->amcostestimate == (void (*)(void)) b3tree_estimate_cost &&
			index->sortopfamily != NULL &&
			(compares_row(index->indrestrictinfo, index) || compares_row(table->joininfo, index)))
		{
			originals = lappend(originals, index);
			copies = lappend(copies, pose_as_btree(index));
		}
	}
	if (copies == NIL)
		return;
	table->indexlist = copies;
	create_index_paths(root, table);
	table->indexlist = indexes;

	/* The paths point at the copies, and whoever looks at them later must see the truth. */
	for (int i = 0; i < list_length(copies); i++)
		*list_nth_node(IndexOptInfo, copies, i) = *list_nth_node(IndexOptInfo, originals, i);
}

void
b3tree_row_paths_init(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_paths;
}
