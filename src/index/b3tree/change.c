/*
 * Copy-on-write changes to the shape of the tree.
 *
 * New pages replace old ones from the changed level upward, until an ancestor can take the change
 * by one store.  A crash before that store leaves the old tree and some unlinked pages, which
 * recovery frees; a crash after it leaves the new tree.  There is no state in between.
 */
#include "index/b3tree/change.h"

static ALWAYS_INLINE PoolStatus
descend(const Tree *tree, const B3Place *place, int level, bool is_for_insert, Path *path)
{
	Search search = search_for(tree, place);
	Link link;
	Page *page = root_page(tree, &link);

	if (page == NULL)
		return pool_failure(tree->pool);
	path->root_level = page->level;
	for (int at = page->level; at > level; at--)
	{
		PathStep *step = &path->steps[at];
		uint32_t parent = BEFORE_NODES;
		uint32_t right = 0;
		uint32_t depth = 0;
		uint32_t bound = 0;

		step->page = page;
		step->link = link;
		for (link = atomic_load_explicit(&page->root, memory_order_acquire); link_is_node(link);
			 link = inner_step(page, parent, right))
		{
			if (!node_side(search, page, 1, parent, link, &right))
				return bad_link(tree, page);
			bound = choose_side(link, bound, right);
			parent = link;
			depth++;
		}
		step->depth = depth;
		step->bound = bound;
		step->taken =
			depth == 0 ? &page->root : &((InnerNode *) node_at(page, parent))->child[right & 1];
		page = page_fetch(tree, link, at - 1, is_for_insert && at == 1);
		if (page == NULL)
			return pool_failure(tree->pool);
	}
	path->steps[path->root_level < level ? path->root_level : level] =
		(PathStep){.page = page, .link = link};
	return POOL_OK;
}

PoolStatus
path_find(const Tree *tree, const B3Place *place, int level, Path *path)
{
	return descend(tree, place, level, false, path);
}

PoolStatus
path_find_for_insert(const Tree *tree, const B3Place *place, Path *path)
{
	return descend(tree, place, 0, true, path);
}

PoolStatus
path_bound(const Tree *tree, const Path *path, int level, B3Key *bound, bool *bounded)
{
	uint64_t word;

	while (++level <= path->root_level && path->steps[level].bound == 0)
		;
	*bounded = level <= path->root_level;
	if (*bounded && (!node_read(tree, path->steps[level].page, 1, BEFORE_NODES,
								path->steps[level].bound, bound, &word) ||
					 b3_row(bound) == B3_LAST_ROW))
		return bad_link(tree, path->steps[level].page);
	return POOL_OK;
}

bool
path_is_current(const Path *path, int level)
{
	/* The link to a page moves only when that page or its parent is replaced. */
	for (; level <= path->root_level; level++)
		if (path->steps[level].page->retired)
			return false;
	return true;
}

PoolStatus
path_note_retired(const Tree *tree, const Path *path, int level, Link *noted)
{
	while (level < path->root_level && !path->steps[level].page->retired)
		level++;
	if (path->steps[level].link == *noted)
		return page_damaged(tree, path->steps[level].page, "is retired but still linked");
	*noted = path->steps[level].link;
	return POOL_OK;
}

void
await_durable_links(const Tree *tree)
{
	Pool *pool = tree->pool;

	if (pool->flusher == NULL || !commit_is_in_flight(commits_seen(tree)))
		return;
	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
}

PoolStatus
change_allocate(Change *change, BlockPurpose purpose, Link *fresh)
{
	PoolOffset offset;

	CORE_ASSERT(change->fresh_count < (int) (sizeof(change->fresh) / sizeof(Link)));
	POOL_TRY(pool_allocate_for(change->tree->pool, purpose, change->tree->page_size, &offset));
	*fresh = change->fresh[change->fresh_count++] = link_to_page(offset);
	return POOL_OK;
}

static PoolStatus
write_fresh(Change *change, BlockPurpose purpose, int level, const B3Key *keys, const Link *links,
			uint32_t count, Link *written)
{
	POOL_TRY(change_allocate(change, purpose, written));
	return inner_write(change->tree, link_offset(*written), level, keys, links, count);
}

/* How many keys go to the left page.  The next one moves up. */
static uint32_t
choose_cut(const Tree *tree, const Contents *contents, uint32_t trend)
{
	const B3Key *keys = contents->keys;
	uint32_t last = contents->count - (contents->count > 2 ? 2 : 1);
	uint32_t total = inner_size(keys, contents->count);
	uint32_t left = node_size(1, &keys[0]);
	uint32_t cut = 1;

	while (cut < last && 2 * left + node_size(1, &keys[cut]) < total)
		left += node_size(1, &keys[cut++]);

	/* Ascending keys never return to the left page, so leave it full. */
	if (trend != NO_TREND && trend >= cut)
	{
		uint32_t late = trend < last ? trend + 1 : last;

		if (inner_size(keys, late) <= page_capacity(tree))
			return late;
	}
	return cut;
}

PoolStatus
change_write_inner(Change *change, int level, const Contents *contents, uint32_t trend,
				   Replacement *written)
{
	const B3Key *keys = contents->keys;
	uint32_t count = contents->count;
	uint32_t cut;

	if (count < 2 || inner_size(keys, count) <= page_capacity(change->tree))
	{
		*written = (Replacement){.count = 1};
		return write_fresh(change, BLOCK_REPLACES, level, keys, contents->links, count,
						   &written->links[0]);
	}
	cut = choose_cut(change->tree, contents, trend);
	written->count = 2;
	written->separator = keys[cut];
	POOL_TRY(
		write_fresh(change, BLOCK_ADDS, level, keys, contents->links, cut, &written->links[0]));
	cut++;
	return write_fresh(change, BLOCK_ADDS, level, keys + cut, contents->links + cut, count - cut,
					   &written->links[1]);
}

/*
 * The committing store: to a link in a page, or to the root if "place" is NULL.  A crash before it
 * leaves the old pages linked, and one after it the new.  Recovery frees the others.
 */
static void
commit_link(const Tree *tree, _Atomic Link *place, Link link)
{
	Pool *pool = tree->pool;
	_Atomic uint64_t *counter = &pool_header(pool)->live.words[COMMIT_COUNTER];
	uint64_t in_flight = *counter | 1;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	pool_fence(pool);
	atomic_store(counter, in_flight);
	if (place == NULL)
		pool_commit_root(pool, B3_ROOT, link_offset(link));
	else
	{
		atomic_store(place, link);
		pool_persist(pool, place, sizeof(*place));
	}
	atomic_store_explicit(counter, in_flight + 1, memory_order_release);
}

static PoolStatus
commit_root(Change *change, int level, Replacement replacement)
{
	Link root = replacement.links[0];

	if (replacement.count == 2)
		POOL_TRY(write_fresh(change, BLOCK_ADDS, level + 1, &replacement.separator,
							 replacement.links, 1, &root));
	commit_link(change->tree, NULL, root);
	return POOL_OK;
}

/* The paper's insertion into an inner page: a new node takes the place of the link to one page. */
static bool
commit_by_new_node(const Tree *tree, const PathStep *parent, const Replacement *replacement)
{
	Page *page = parent->page;
	uint32_t used = page_used(tree, page);
	uint32_t size = node_size(1, &replacement->separator);
	InnerNode *node;

	if (used == 0 || used + size > tree->page_size ||
		parent->depth >= MAX_INNER_DEPTH(tree->page_size))
		return false;
	node = (InnerNode *) node_write(page, 1, used, &replacement->separator);
	atomic_init(&node->child[0], replacement->links[0]);
	atomic_init(&node->child[1], replacement->links[1]);
	pool_flush(tree->pool, node, size);
	atomic_store(&page->used, (uint16_t) (used + size));
	commit_link(tree, parent->taken, used);
	return true;
}

/* Copies the parent with the replacement in the siblings' place.  The copy is the next one. */
static PoolStatus
rewrite_parent(Change *change, const Page *parent, Link first, uint32_t siblings,
			   Replacement *replacement)
{
	const Tree *tree = change->tree;
	uint32_t added = (uint32_t) replacement->count;
	uint32_t at = 0;
	uint32_t after;
	Contents contents;

	contents.count = 0;
	POOL_TRY(inner_gather(tree, parent, &contents));
	while (at <= contents.count && contents.links[at] != first)
		at++;
	if (at + siblings > contents.count + 1)
		return page_damaged(tree, parent, "has lost a child");

	after = contents.count + 1 - at - siblings;
	memmove(&contents.links[at + added], &contents.links[at + siblings], after * sizeof(Link));
	memmove(&contents.keys[at + added - 1], &contents.keys[at + siblings - 1],
			after * sizeof(B3Key));
	memcpy(&contents.links[at], replacement->links, added * sizeof(Link));
	if (added == 2)
		contents.keys[at] = replacement->separator;
	contents.count += added - siblings;
	return change_write_inner(change, parent->level, &contents, after == 0 ? at : NO_TREND,
							  replacement);
}

static PoolStatus
commit_upward(Change *change, const Path *path, int level, int count, Replacement replacement)
{
	Link first = change->stale[0];

	for (; level < path->root_level; level++)
	{
		const PathStep *parent = &path->steps[level + 1];

		if (count == 1 && replacement.count == 1)
		{
			commit_link(change->tree, parent->taken, replacement.links[0]);
			return POOL_OK;
		}
		if (count == 1 && commit_by_new_node(change->tree, parent, &replacement))
			return POOL_OK;
		POOL_TRY(rewrite_parent(change, parent->page, first, (uint32_t) count, &replacement));
		first = parent->link;
		change->stale[change->stale_count++] = first;
		count = 1;
	}
	return commit_root(change, level, replacement);
}

PoolStatus
change_commit(Change *change, const Path *path, int level, const Link *siblings, int count,
			  Replacement replacement)
{
	const Tree *tree = change->tree;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_STRUCTURE, 0));
	CORE_ASSERT(count >= 1 && count <= B3_MAX_MERGE);
	CORE_ASSERT(replacement.count == 1 || replacement.count == 2);
	for (int i = 0; level == 0 && i < count; i++)
		CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_PAGE, link_offset(siblings[i])));
	memcpy(change->stale, siblings, (size_t) count * sizeof(Link));
	change->stale_count = count;
	POOL_TRY(commit_upward(change, path, level, count, replacement));
	for (int i = 0; i < change->stale_count; i++)
		((Page *) pool_at(tree->pool, link_offset(change->stale[i]), tree->page_size))->retired =
			true;
	return POOL_OK;
}

PoolStatus
change_end(Change *change, bool committed)
{
	const Link *unlinked = committed ? change->stale : change->fresh;
	int count = committed ? change->stale_count : change->fresh_count;

	for (int i = 0; i < count; i++)
		POOL_TRY(pool_free(change->tree->pool, link_offset(unlinked[i]), change->tree->page_size));
	return POOL_OK;
}
