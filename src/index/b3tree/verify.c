/*
 * The verifier: the invariants of README.md, as code.
 *
 * It lists separators and live entries together, in the order of the tree.  If that one sequence
 * ascends, every key lies where a search would look for it.  Dead entries steer searches too, but
 * only within their leaf's run or among its nodes, so they are checked there.
 */
#include "index/b3tree/leaf.h"
#include "index/b3tree/operations.h"

/* The last key of a sequence that must ascend. */
typedef struct Sequence
{
	bool has_previous;
	bool may_repeat; /* the previous key is a separator or dead */
	B3Key previous;
	uint64_t body[BODY_WORDS];
} Sequence;

typedef struct Verifier
{
	Tree tree;
	PoolMarks *marks;
	EntryVisitor visit;
	void *context;
	Sequence whole;
	Sequence within_leaf;
} Verifier;

typedef struct PageCheck
{
	Verifier *verifier;
	const Page *page;
	bool has_dead;
	bool is_node[B3_MAX_PAGE_SIZE / sizeof(uint64_t)]; /* stored there, and not yet linked */
} PageCheck;

static PoolStatus verify_page(Verifier *verifier, Link link, int level);

/*
 * Where only one of two keys has a body, b3_precedes() compares their rows, while it compares their
 * neighbours by body.  That order is not transitive, so an ascending sequence would prove nothing.
 * The one exception is a separator with neither body nor row, which precedes all its ties.
 */
static bool
are_comparable(const B3Shape *shape, const B3Key *earlier, const B3Key *later)
{
	if (shape->compare == NULL || earlier->prefix != later->prefix ||
		b3_flag(earlier) != b3_flag(later) || (earlier->body == NULL) == (later->body == NULL))
		return true;
	return earlier->body == NULL && b3_row(earlier) == 0;
}

/* "repeats" says that the previous entry has the very same key, which spares the comparator. */
static ALWAYS_INLINE PoolStatus
verify_order(const PageCheck *check, Sequence *sequence, const B3Key *key, bool repeats,
			 bool is_entry)
{
	const Tree *tree = &check->verifier->tree;
	B3Place place = b3_place_before(tree->shape, key);

	place.key.tail += sequence->may_repeat;
	if (b3_row(key) == B3_LAST_ROW || (check->page->level == 0 && b3_row(key) == 0))
		return page_damaged(tree, check->page, "names an impossible row");
	if (repeats
			? b3_flag(key) != b3_flag(&sequence->previous) || sequence->previous.tail >= key->tail
			: sequence->has_previous && (!are_comparable(tree->shape, &sequence->previous, key) ||
										 !b3_precedes(&sequence->previous, &place)))
		return page_damaged(tree, check->page, "has a key out of order");
	sequence->has_previous = true;
	sequence->may_repeat = !is_entry;
	if (repeats)
		sequence->previous.tail = key->tail;
	else
		sequence->previous = b3_key_copy(key, sequence->body);
	return POOL_OK;
}

static PoolStatus
verify_node(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	PageCheck *check = context;
	Verifier *verifier = check->verifier;
	int level = check->page->level;

	if (!check->is_node[offset / sizeof(uint64_t)])
		return page_damaged(&verifier->tree, check->page, "links to no node, or to one twice");
	check->is_node[offset / sizeof(uint64_t)] = false;
	if (level == 0)
		return check->has_dead ? verify_order(check, &verifier->within_leaf, key, false, !dead)
							   : POOL_OK;
	POOL_TRY(verify_page(verifier, left, level - 1));
	return verify_order(check, &verifier->whole, key, false, false);
}

/* Sweeps step from node to node in storage order, so that must be possible. */
static PoolStatus
verify_nodes(PageCheck *check, uint32_t first, Link *last)
{
	const Tree *tree = &check->verifier->tree;
	const Page *page = check->page;
	NodeWalk walk = nodes_begin(tree, page, first);

	while (nodes_next(tree, page, page->level, &walk))
	{
		check->is_node[walk.offset / sizeof(uint64_t)] = true;
		check->has_dead |= (walk.word & NODE_DEAD) != 0;
	}
	if (walk.is_damaged)
		return page_damaged(tree, page, "has a wrong count of used bytes");
	check->verifier->within_leaf.has_previous = false;
	return page_walk(tree, page, verify_node, check, last);
}

/* A search must find the key of each entry, and the entries of each key. */
static bool
has_sound_keys(const Run *run)
{
	uint32_t keys = 0;

	if (run->firsts == 0 || run->head.count == 0)
		return true;
	for (uint32_t entry = 0; entry < run->head.count; entry++)
		keys += run_begins_key(run, entry);
	return keys == run->head.key_count && run_begins_key(run, 0);
}

/* A search takes the bases for the least values, so no field may wrap around. */
static PoolStatus
verify_run(const PageCheck *check, const Run *run)
{
	const Tree *tree = &check->verifier->tree;
	Sequence *sequence = &check->verifier->within_leaf;
	bool has_dead = run_count_dead(run) > 0;
	uint64_t body[BODY_WORDS];
	B3Key key = {0};

	if (!has_sound_keys(run))
		return bad_link(tree, check->page);
	sequence->has_previous = false;
	for (RunPoint point = {0, 0}; point.entry < run->head.count;)
	{
		bool repeats = !run_begins_key(run, point.entry);
		RunPoint at = point_step(run, &point, false);
		uint64_t previous_tail = key.tail;

		key.tail = run_tail(run, at.entry);
		if (run_prefix(run, at.key) < run->head.prefix_base || key.tail < run->head.tail_base ||
			(repeats && (key.tail ^ previous_tail) >> ROW_BITS != 0) ||
			(has_dead && !repeats && !run_read_key(tree, run, at.key, body, &key)))
			return bad_link(tree, check->page);
		if (has_dead)
			POOL_TRY(verify_order(check, sequence, &key, repeats, true));
	}
	return POOL_OK;
}

/* Gathers the entries as a split would, which also proves that it can. */
static __attribute__((noinline)) PoolStatus
verify_leaf(PageCheck *check)
{
	Verifier *verifier = check->verifier;
	Entries entries;
	Link unused;
	Run run;

	if (!run_open(&verifier->tree, check->page, &run))
		return bad_link(&verifier->tree, check->page);
	POOL_TRY(verify_run(check, &run));
	POOL_TRY(verify_nodes(check, run.head.end, &unused));
	POOL_TRY(leaf_gather(&verifier->tree, check->page, &entries));
	for (uint32_t i = 0; i < entries.count; i++)
	{
		const B3Key *key = &entries.keys[i];
		IndexEntry entry = b3_entry_of(key);

		POOL_TRY(verify_order(check, &verifier->whole, key,
							  i > 0 && key->body != NULL && key->body == key[-1].body, true));
		verifier->visit(verifier->context, &entry);
	}
	return POOL_OK;
}

static PoolStatus
verify_page(Verifier *verifier, Link link, int level)
{
	const Tree *tree = &verifier->tree;
	PageCheck check = {.verifier = verifier, .page = page_at(tree, link, level)};
	Link last = 0;

	if (check.page == NULL)
		return pool_failure(tree->pool);
	tree->pool->host->check_interrupts();
	POOL_TRY(marks_add(verifier->marks, link_offset(link), tree->page_size));
	if (check.page->retired)
		return page_damaged(tree, check.page, "is retired but still linked");
	if (level == 0)
		return verify_leaf(&check);
	POOL_TRY(verify_nodes(&check, sizeof(Page), &last));
	return verify_page(verifier, last, level - 1);
}

PoolStatus
b3tree_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Verifier verifier = {
		.tree = tree_of(index), .marks = marks, .visit = visit, .context = context};
	Link link;
	const Page *root = root_page(&verifier.tree, &link);

	if (root == NULL)
		return pool_failure(index->pool);
	return verify_page(&verifier, link, root->level);
}
