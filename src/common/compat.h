/*
 * Every difference between the supported versions of PostgreSQL.  Names follow the newest.
 */
#ifndef PMACCEL_COMPAT_H
#define PMACCEL_COMPAT_H

#include "access/amapi.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parse_node.h"
#include "storage/bufmgr.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pmaccel supports PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define relation_locator(relation) ((relation)->rd_locator)
#define owns_relation(relation) object_ownercheck(RelationRelationId, relation, GetUserId())
#else
typedef RelFileNode RelFileLocator;
#define spcOid spcNode
#define dbOid dbNode
#define relNumber relNode
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define relation_locator(relation) ((relation)->rd_node)
#define owns_relation(relation) pg_class_ownercheck(relation, GetUserId())
#endif

#if PG_VERSION_NUM < 170000
#define MyProcNumber (MyProc->pgprocno)
#define INVALID_PROC_NUMBER InvalidBackendId
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)
#define estimate_array_length(root, array) estimate_array_length(array)
#endif

#if PG_VERSION_NUM >= 180000
#define PARALLEL_SCAN_SIZE_PARAMETERS Relation index, int nkeys, int norderbys
#define parallel_scan_area(scan)                                                                   \
	((char *) (scan)->parallel_scan + (scan)->parallel_scan->ps_offset_am)
#define fork_path(locator, backend) pstrdup(relpathbackend(locator, backend, MAIN_FORKNUM).str)
#define vacuum_delay() vacuum_delay_point(false)
#define UNIQUE_INDEXES_ARE_FIRST_CLASS true
#else
#if PG_VERSION_NUM >= 170000
#define PARALLEL_SCAN_SIZE_PARAMETERS int nkeys, int norderbys
#else
#define PARALLEL_SCAN_SIZE_PARAMETERS void
#endif
#define parallel_scan_area(scan) ((char *) (scan)->parallel_scan + (scan)->parallel_scan->ps_offset)
#define fork_path(locator, backend) relpathbackend(locator, backend, MAIN_FORKNUM)
#define vacuum_delay() vacuum_delay_point()
#define UNIQUE_INDEXES_ARE_FIRST_CLASS false
#endif

#define main_fork_path(locator) fork_path(locator, INVALID_PROC_NUMBER)
#define relation_path(relation) fork_path(relation_locator(relation), (relation)->rd_backend)

#if PG_VERSION_NUM >= 180000
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGUMENTS query, direction, count
#else
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#endif

/* 17 dropped old_snapshot_threshold. */
#if PG_VERSION_NUM < 170000
#define snapshots_can_expire() OldSnapshotThresholdActive()
#define snapshot_has_expired(snapshot)                                                             \
	(snapshots_can_expire() && (snapshot)->snapshot_type == SNAPSHOT_MVCC &&                       \
	 !XLogRecPtrIsInvalid((snapshot)->lsn) &&                                                      \
	 (snapshot)->whenTaken < GetOldSnapshotThresholdTimestamp())
#define refuse_expired_snapshot(snapshot, relation, changed_at)                                    \
	((changed_at) > (snapshot)->lsn ? TestForOldSnapshot_impl(snapshot, relation) : (void) 0)
#else
#define snapshots_can_expire() false
#define snapshot_has_expired(snapshot) false
#define refuse_expired_snapshot(snapshot, relation, changed_at) ((void) (changed_at))
#endif

/* 15 knows only its own two operator families of boolean, by their OIDs. */
#define PLANNER_KNOWS_BOOLEAN_FAMILIES (PG_VERSION_NUM >= 160000)

/* Does the executor take a row comparison as a condition of other indexes than btree? */
#define ANY_ORDERED_INDEX_COMPARES_ROWS (PG_VERSION_NUM >= 180000)

#define HAS_TRANSACTION_TIMEOUT (PG_VERSION_NUM >= 170000)

/* The timeouts that end the session of a running statement. */
#if HAS_TRANSACTION_TIMEOUT
#define FATAL_TIMEOUTS CLIENT_CONNECTION_CHECK_TIMEOUT, TRANSACTION_TIMEOUT
#else
#define FATAL_TIMEOUTS CLIENT_CONNECTION_CHECK_TIMEOUT
#endif

#if PG_VERSION_NUM >= 160000
#define function_execute_check(function, role)                                                     \
	object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define group_clauses(root) ((root)->processed_groupClause)
#define distinct_clauses(root) ((root)->processed_distinctClause)
#else
#define function_execute_check(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define group_clauses(root) ((root)->parse->groupClause)
#define distinct_clauses(root) ((root)->parse->distinctClause)
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#define explain_table_count(explain) ((explain)->rtable_size)
#define inherit_disabled_nodes(path, input) ((path)->disabled_nodes = (input)->disabled_nodes)
#define path_is_disabled(path) ((path)->disabled_nodes > 0)
#define gathered_rows(path) compute_gather_rows(path)
#else
#define explain_table_count(explain) list_length((explain)->rtable)
#define inherit_disabled_nodes(path, input) ((void) 0)
#define path_is_disabled(path) ((path)->total_cost >= disable_cost)
#define gathered_rows(path) ((path)->rows * (path)->parallel_workers)
#endif

/* 18 stores the caller's data for a TupleHashEntry beside its tuple, in a bump context. */
#if PG_VERSION_NUM >= 180000
#define create_tuple_context(parent, name, largest_block)                                          \
	BumpContextCreate(parent, name, 0, ALLOCSET_DEFAULT_INITSIZE, largest_block)
#define allocate_additional(table, entry, size) ((void) 0)
#define build_tuple_hash_table BuildTupleHashTable
#else
#define create_tuple_context(parent, name, largest_block)                                          \
	AllocSetContextCreate(parent, name, 0, ALLOCSET_DEFAULT_INITSIZE, largest_block)
#define allocate_additional(table, entry, size)                                                    \
	((entry)->additional = MemoryContextAlloc((table)->tablecxt, size))
#define TupleHashEntryGetAdditional(table, entry) ((entry)->additional)
#define build_tuple_hash_table(parent, columns, slot_operations, ...)                              \
	BuildTupleHashTableExt(parent, columns, __VA_ARGS__)
#endif

/*
 * Makes the aggregates in an expression sort their own input, and not count on the plan for that.
 */
static inline bool
forget_presorting(Node *node, void *context)
{
#if PG_VERSION_NUM >= 160000
	if (node != NULL && IsA(node, Aggref))
		((Aggref *) node)->aggpresorted = false;
#endif
	return expression_tree_walker(node, forget_presorting, context);
}

/* 18 marks the Vars of a key that a grouping set can make null. */
#if PG_VERSION_NUM >= 180000
#include "rewrite/rewriteManip.h"
#define without_grouping_marks(root, node)                                                         \
	remove_nulling_relids(node, bms_make_singleton((root)->group_rtindex), NULL)
#else
#define without_grouping_marks(root, node) (node)
#endif

/* Adds a page to a fork that nobody else is extending, and returns it pinned but not locked. */
static inline Buffer
extend_fork(Relation relation, ForkNumber fork)
{
#if PG_VERSION_NUM >= 160000
	return ExtendBufferedRel(BMR_REL(relation), fork, NULL, EB_SKIP_EXTENSION_LOCK);
#else
	return ReadBufferExtended(relation, fork, P_NEW, RBM_NORMAL, NULL);
#endif
}

/* Call after changing a column of a tuple descriptor. */
static inline void
refresh_attribute(TupleDesc columns, int number)
{
#if PG_VERSION_NUM >= 180000
	populate_compact_attribute(columns, number);
#endif
}

/*
 * In a partitionwise nested loop, has an index path take its parameters from the outer partition
 * instead of that one's parent.  Gives NULL if it cannot.  Since 17, create_plan() sees to this.
 */
#if PG_VERSION_NUM >= 170000
#define parameterized_by_child(root, path, outer) (path)
#else
#define parameterized_by_child(root, path, outer) reparameterize_path_by_child(root, path, outer)
#endif

/* A scan without an order, which EXPLAIN does not count. */
#if PG_VERSION_NUM >= 180000
#define begin_index_scan(heap, index, snapshot, keys)                                              \
	index_beginscan(heap, index, snapshot, NULL, keys, 0)
#else
#define begin_index_scan(heap, index, snapshot, keys)                                              \
	index_beginscan(heap, index, snapshot, keys, 0)
#endif

/* Has EXPLAIN count that scan's descents after all, for an Index Scan or an Index Only Scan. */
#if PG_VERSION_NUM >= 180000
#define count_searches_in_node(scan, node)                                                         \
	((scan)->instrument = IsA(node, IndexScanState)                                                \
							  ? &((IndexScanState *) (node))->iss_Instrument                       \
							  : &((IndexOnlyScanState *) (node))->ioss_Instrument)
#else
#define count_searches_in_node(scan, node) ((void) 0)
#endif

#if PG_VERSION_NUM >= 160000
#define set_main_fork_tag(tag, relation, block)                                                    \
	InitBufferTag(&(tag), &(relation)->rd_locator, MAIN_FORKNUM, block)
#else
#define set_main_fork_tag(tag, relation, block)                                                    \
	INIT_BUFFERTAG(tag, (relation)->rd_node, MAIN_FORKNUM, block)
#endif

/* Counts a descent of the index, for pg_stat_all_indexes and EXPLAIN. */
#if PG_VERSION_NUM >= 180000
#define count_index_search(scan)                                                                   \
	do                                                                                             \
	{                                                                                              \
		pgstat_count_index_scan((scan)->indexRelation);                                            \
		if ((scan)->instrument != NULL)                                                            \
			(scan)->instrument->nsearches++;                                                       \
	} while (0)
#else
#define count_index_search(scan) pgstat_count_index_scan((scan)->indexRelation)
#endif

#if PG_VERSION_NUM >= 180000
static inline CompareType
btree_strategy_meaning(StrategyNumber strategy, Oid family)
{
	return strategy <= BTMaxStrategyNumber ? (CompareType) strategy : COMPARE_INVALID;
}

static inline StrategyNumber
btree_strategy_for(CompareType meaning, Oid family)
{
	return meaning <= COMPARE_GT ? (StrategyNumber) meaning : InvalidStrategy;
}
#endif

/* Tells the server that a method's first five strategies mean what btree's do. */
static inline void
declare_btree_strategies(IndexAmRoutine *routine)
{
#if PG_VERSION_NUM >= 180000
	routine->amconsistentequality = true;
	routine->amconsistentordering = true;
	routine->amtranslatestrategy = btree_strategy_meaning;
	routine->amtranslatecmptype = btree_strategy_for;
#endif
}

#if PG_VERSION_NUM >= 180000
#define run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

#if PG_VERSION_NUM >= 170000
#define interval_is_infinite(interval) INTERVAL_NOT_FINITE(interval)
#else
#define interval_is_infinite(interval) false
#endif

/* 18 has a grouped query refer to its keys through a last range table entry.  This undoes that. */
static inline void
expand_group_columns(Query *query)
{
#if PG_VERSION_NUM >= 180000
	if (!query->hasGroupRTE)
		return;
	query->targetList = (List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
	query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
	query->rtable = list_delete_last(query->rtable);
	query->hasGroupRTE = false;
#endif
}

/* The view that the rewriter may have made this subquery of, or InvalidOid. */
static inline Oid
view_of_subquery(const RangeTblEntry *entry)
{
#if PG_VERSION_NUM < 160000
	if (entry->subquery->rtable != NIL)
		entry = linitial(entry->subquery->rtable);
#endif
	return entry->relkind == RELKIND_VIEW ? entry->relid : InvalidOid;
}

/*
 * Before these minor releases, a MERGE's rows are missing from the transition tables if a CTE or a
 * foreign key's action changes the same table.  The server may be another release than its headers.
 */
static inline bool
merge_loses_transition_rows(void)
{
	static const long fixed_in[] = {150016, 160012, 170008, 180002};

	return strtol(GetConfigOption("server_version_num", false, false), NULL, 10) <
		   fixed_in[PG_MAJORVERSION_NUM - 15];
}

/* Gives a query the parser's one range table entry, with no permission to be checked on it. */
static inline void
take_unchecked_range_table(Query *query, const ParseState *parser)
{
	query->rtable = parser->p_rtable;
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = parser->p_rteperminfos;
	linitial_node(RTEPermissionInfo, query->rteperminfos)->checkAsUser = BOOTSTRAP_SUPERUSERID;
#else
	linitial_node(RangeTblEntry, query->rtable)->checkAsUser = BOOTSTRAP_SUPERUSERID;
#endif
}

#if PG_VERSION_NUM >= 160000
#define insert_index_entries(target, slot, executor)                                               \
	ExecInsertIndexTuples(target, slot, executor, false, false, NULL, NIL, false)
#define IndexUpdates TU_UpdateIndexes
#define ALL_INDEXES_NEED_ENTRIES TU_All
#else
#define insert_index_entries(target, slot, executor)                                               \
	ExecInsertIndexTuples(target, slot, executor, false, false, NULL, NIL)
#define IndexUpdates bool
#define ALL_INDEXES_NEED_ENTRIES true
#endif

#if PG_VERSION_NUM >= 180000
#include "utils/pg_locale.h"
#define collation_is_c(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#else
#include "utils/pg_locale.h"
#define collation_is_c(collation) lc_collate_is_c(collation)
#endif

#endif
