/*
 * The verifier: the invariants of README.md, as code.
 *
 * It lists separators and leaf keys together, in the order of the tree.  If that one sequence
 * ascends, every key lies where a search would look for it.
 */
#include "index/b3tree/operations.h"

typedef struct Verifier
{
	Tree tree;
	PoolMarks *marks;
	EntryVisitor visit;
	void *context;
	bool has_previous;
	bool may_repeat; /* the previous key is a separator or dead */
	B3Key previous;
} Verifier;

typedef struct PageCheck
{
	Verifier *verifier;
	const Page *page;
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

static PoolStatus
verify_order(Verifier *verifier, const Page *page, const B3Key *key, bool is_entry)
{
	const B3Shape *shape = verifier->tree.shape;
	B3Place place = verifier->may_repeat ? b3_place_after(shape, key) : b3_place_before(shape, key);

	if (b3_row(key) == B3_LAST_ROW || (page->level == 0 && b3_row(key) == 0))
		return page_damaged(&verifier->tree, page, "names an impossible row");
	if (verifier->has_previous && (!are_comparable(shape, &verifier->previous, key) ||
								   !b3_precedes(&verifier->previous, &place)))
		return page_damaged(&verifier->tree, page, "has a key out of order");
	verifier->has_previous = true;
	verifier->may_repeat = !is_entry;
	verifier->previous = *key;
	return POOL_OK;
}

static PoolStatus
verify_node(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	PageCheck *check = context;
	Verifier *verifier = check->verifier;
	int level = check->page->level;
	IndexEntry entry = entry_of(key);

	if (!check->is_node[offset / sizeof(uint64_t)])
		return page_damaged(&verifier->tree, check->page, "links to no node, or to one twice");
	check->is_node[offset / sizeof(uint64_t)] = false;
	if (level > 0)
		POOL_TRY(verify_page(verifier, left, level - 1));
	POOL_TRY(verify_order(verifier, check->page, key, level == 0 && !dead));
	if (level == 0 && !dead)
		verifier->visit(verifier->context, &entry);
	return POOL_OK;
}

/* Sweeps step from node to node in storage order, so that must be possible. */
static PoolStatus
find_stored_nodes(PageCheck *check)
{
	const Tree *tree = &check->verifier->tree;
	const Page *page = check->page;
	uint32_t used = page_used(tree, page);
	uint32_t offset = sizeof(Page);
	uint64_t word;
	B3Key key;

	for (; offset < used; offset += node_size(page->level, &key))
	{
		if (!node_read(tree, page, page->level, BEFORE_NODES, offset, &key, &word))
			return bad_link(tree, page);
		check->is_node[offset / sizeof(uint64_t)] = true;
	}
	return offset == used ? POOL_OK : page_damaged(tree, page, "has a wrong count of used bytes");
}

static PoolStatus
verify_page(Verifier *verifier, Link link, int level)
{
	const Tree *tree = &verifier->tree;
	PageCheck check = {.verifier = verifier, .page = page_at(tree, link, level)};
	Link last;

	if (check.page == NULL)
		return pool_failure(tree->pool);
	tree->pool->host->check_interrupts();
	POOL_TRY(marks_add(verifier->marks, link_offset(link), tree->page_size));
	if (check.page->retired)
		return page_damaged(tree, check.page, "is retired but still linked");
	POOL_TRY(find_stored_nodes(&check));
	POOL_TRY(page_walk(tree, check.page, verify_node, &check, &last));
	return level == 0 ? POOL_OK : verify_page(verifier, last, level - 1);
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
