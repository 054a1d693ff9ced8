/*
 * Shares the writing of a tree with a build's crew; see index/build_crew.h.
 *
 * Each child of the root is a *branch*.  Whoever writes one gives it chains of its own, numbers its
 * leaves from 1, and draws its samples from the branch's own seed.  So the tree does not depend on
 * who wrote what.  The builder then grafts the branches on in order.
 *
 * A job is a JobHead, and then for each member: its point if the tree is projected, the number of
 * its other copies if the tree has any, and its record and theirs.  A record that is in the pool
 * already goes as its offset.
 */
#include "index/sstree/tree_writer.h"

/* A written branch, and the answer to a job. */
typedef struct Branch
{
	PoolOffset root;
	ChainWriter nodes;
	PackWriter records;
} Branch;

typedef struct JobHead
{
	Subtree subtree; /* but for its members */
	uint64_t seed;
	Space space;
	uint32_t dimensions;
	bool is_placed;
	bool has_copies;
	uint32_t group_count;
	uint32_t other_count;
} JobHead;

enum
{
	TASK_WAITING = NO_HELPER,
	TASK_OURS = NO_HELPER - 1 /* we are writing it, or it is written */
};

typedef struct Task
{
	JobHead head;
	int helper; /* or one of the two above */
	Branch branch;
} Task;

struct Branching
{
	TreeWriter *writer;
	uint32_t count;
	Task tasks[FANOUT];
	Task *by_size[FANOUT]; /* the largest first, so that small ones fill the gaps at the end */
};

static size_t
point_size(const JobHead *head)
{
	return head->space.stages > 0 ? sketched_member_size(head->space) : 0;
}

static size_t
sent_record_size(const JobHead *head, const SstreeShape *shape)
{
	return head->is_placed ? sizeof(PoolOffset)
						   : record_size(head->dimensions * shape->coordinate_size);
}

static Member
original_of(Member member, Space space)
{
	return space.stages > 0 ? member_sketch(member, space)->original : member;
}

static PoolStatus
write_branch(TreeWriter *writer, const JobHead *head, Branch *branch)
{
	writer->nodes = (ChainWriter){0};
	writer->filler.pack = (PackWriter){.pack.dimensions = head->dimensions};
	writer->leaves = 0;
	writer->last_leaf = 0;
	writer->clusterer.random = head->seed;
	POOL_TRY(ss_subtree_write(writer, &head->subtree, &branch->root));
	branch->nodes = writer->nodes;
	branch->records = writer->filler.pack;
	return POOL_OK;
}

/* The helper's side */

static Member
take_record(const JobHead *head, const PoolIndex *index, char **from)
{
	SstreeShape shape = shape_in_trees(shape_of(index));
	char *record = *from;

	*from += sent_record_size(head, &shape);
	return (Member) (head->is_placed ? index->pool->base + *(PoolOffset *) record : record);
}

/* "members" has room for the others too. */
static void
unpack_job(JobHead *head, const PoolIndex *index, Member *members, Copies *copies)
{
	Member *others = members + head->subtree.count;
	char *from = (char *) (head + 1);

	for (uint32_t i = 0; i < head->subtree.count; i++)
	{
		Member point = (Member) from;
		uint64_t group_size = 0;
		Member original;

		from += point_size(head);
		if (head->has_copies)
		{
			group_size = *(uint64_t *) from;
			from += sizeof(group_size);
		}
		members[i] = original = take_record(head, index, &from);
		if (head->space.stages > 0)
			member_sketch(members[i] = point, head->space)->original = original;
		if (group_size > 0)
			copies->groups[copies->group_count++] =
				(CopyGroup){original, others, (uint32_t) group_size - 1};
		for (; group_size > 1; group_size--)
			*others++ = take_record(head, index, &from);
	}
	head->subtree.members = members;
	ss_copies_order(copies);
}

PoolStatus
sstree_build_job(PoolIndex *index, void *job, JobAnswer *answer)
{
	const PoolHost *host = index->pool->host;
	JobHead *head = job;
	Progress progress = {0};
	TreePlan plan = {
		.count = head->subtree.count, .dimensions = head->dimensions, .progress = &progress};
	Pack placed = {0};
	Copies copies = {0};
	TreeWriter writer;
	PoolStatus status;

	POOL_TRY(pool_map_growth(index->pool));
	plan.placed = head->is_placed ? &placed : NULL;
	plan.base = index->pool->base;
	plan.members = host->allocate(((size_t) plan.count + head->other_count) * sizeof(Member));
	copies.groups = host->allocate((head->group_count + 1) * sizeof(CopyGroup));
	unpack_job(head, index, plan.members, &copies);
	*answer =
		(JobAnswer){memset(host->allocate(sizeof(Branch)), 0, sizeof(Branch)), sizeof(Branch)};
	ss_tree_writer_begin(&writer, index, &plan, &copies, head->space);
	status = write_branch(&writer, head, answer->bytes);
	ss_tree_writer_end(&writer);
	ss_copies_release(host, &copies);
	host->release(plan.members);
	return status;
}

/* The builder's side */

static JobHead
describe_job(const TreeWriter *writer, const Subtree *subtree, uint32_t number)
{
	const LeafFiller *filler = &writer->filler;
	JobHead head = {.subtree = *subtree,
					.seed = mix_word(writer->clusterer.random + number),
					.space = writer->space,
					.dimensions = filler->pack.pack.dimensions,
					.is_placed = filler->base != NULL,
					.has_copies = filler->copies.group_count > 0};

	for (uint32_t i = 0; head.has_copies && i < subtree->count; i++)
	{
		const CopyGroup *group =
			ss_copies_of(&filler->copies, original_of(subtree->members[i], head.space));

		head.group_count += group != NULL;
		head.other_count += group != NULL ? group->other_count : 0;
	}
	return head;
}

static int
hire_for(const TreeWriter *writer, const JobHead *head)
{
	size_t count = head->subtree.count;
	size_t records = count + head->other_count;
	size_t size = sizeof(JobHead) + records * sent_record_size(head, &writer->filler.shape) +
				  count * (point_size(head) + (head->has_copies ? sizeof(uint64_t) : 0));
	size_t more = records * sizeof(Member) + count * CLUSTERER_BYTES_PER_MEMBER +
				  head->group_count * sizeof(CopyGroup) + clusterer_bytes(head->space.width) +
				  leaf_filler_bytes(head->space.width, head->dimensions);

	return writer->crew->hire(writer->crew, size, more);
}

static void
send_record(const TreeWriter *writer, const Task *task, Member record)
{
	PoolOffset offset = (uintptr_t) record - (uintptr_t) writer->filler.base;

	writer->crew->send(writer->crew, task->helper,
					   task->head.is_placed ? (const void *) &offset : record,
					   sent_record_size(&task->head, &writer->filler.shape));
}

static void
send_job(const TreeWriter *writer, const Task *task)
{
	const JobHead *head = &task->head;
	BuildCrew *crew = writer->crew;

	crew->send(crew, task->helper, head, sizeof(*head));
	for (uint32_t i = 0; i < head->subtree.count; i++)
	{
		Member member = head->subtree.members[i];
		Member original = original_of(member, head->space);
		const CopyGroup *group = ss_copies_of(&writer->filler.copies, original);
		uint64_t group_size = group != NULL ? group->other_count + 1 : 0;

		if (i + PREFETCH_MEMBERS < head->subtree.count)
			prefetch_member(head->subtree.members[i + PREFETCH_MEMBERS]);
		if (head->space.stages > 0)
			crew->send(crew, task->helper, member, point_size(head));
		if (head->has_copies)
			crew->send(crew, task->helper, &group_size, sizeof(group_size));
		send_record(writer, task, original);
		for (uint32_t other = 0; group != NULL && other < group->other_count; other++)
			send_record(writer, task, group->others[other]);
	}
}

static void
collect_branches(Branching *branching, bool waits)
{
	TreeWriter *writer = branching->writer;

	for (Task *task = branching->tasks; task < branching->tasks + branching->count; task++)
		if (task->helper >= 0 &&
			writer->crew->collect(writer->crew, task->helper, &task->branch, sizeof(Branch), waits))
		{
			task->helper = TASK_OURS;
			writer->progress->written += task->head.subtree.count;
		}
}

void
ss_branches_offer(Branching *branching)
{
	collect_branches(branching, false);
	for (uint32_t i = 0; i < branching->count; i++)
	{
		Task *task = branching->by_size[i];

		if (task->helper == TASK_WAITING &&
			(task->helper = hire_for(branching->writer, &task->head)) != NO_HELPER)
			send_job(branching->writer, task);
	}
}

/* Goes on with the numbers of the leaves, and with the links from each to the next. */
static void
renumber(TreeWriter *writer, PoolOffset offset)
{
	Node *node = (Node *) (writer->pool->base + offset);
	InnerNode *inner = (InnerNode *) node;

	if (node->leaf_number != 0)
	{
		node->leaf_number = ++writer->leaves;
		if (writer->last_leaf != 0)
			((Leaf *) (writer->pool->base + writer->last_leaf))->right = offset;
		writer->last_leaf = offset;
		return;
	}
	for (uint32_t i = 0; i < node->count; i++)
	{
		renumber(writer, inner->children[i]);
		inner->last_leaves[i] = writer->leaves;
	}
}

static void
graft_chains(TreeWriter *writer, const Branch *branch)
{
	PackWriter *whole = &writer->filler.pack;
	const Pack *part = &branch->records.pack;

	ss_chain_join(writer->pool, &writer->nodes, &branch->nodes);
	if (part->count == 0)
		return;
	ss_chain_join(writer->pool, &whole->records, &branch->records.records);
	if (whole->pack.count == 0 || part->least_row < whole->pack.least_row)
		whole->pack.least_row = part->least_row;
	if (part->greatest_row > whole->pack.greatest_row)
		whole->pack.greatest_row = part->greatest_row;
	whole->pack.count += part->count;
	whole->pack.bytes = whole->records.bytes;
	whole->pack.records = whole->records.first;
}

static void
list_tasks(Branching *branching, const Subtree *children)
{
	for (uint32_t i = 0; i < branching->count; i++)
	{
		Task *task = &branching->tasks[i];
		uint32_t place = i;

		*task = (Task){describe_job(branching->writer, &children[i], i), TASK_WAITING, {0}};
		for (; place > 0 && branching->by_size[place - 1]->head.subtree.count < children[i].count;
			 place--)
			branching->by_size[place] = branching->by_size[place - 1];
		branching->by_size[place] = task;
	}
}

static PoolStatus
write_tasks(Branching *branching)
{
	for (uint32_t i = 0; i < branching->count; i++)
	{
		Task *task = branching->by_size[i];

		if (task->helper != TASK_WAITING)
			continue;
		task->helper = TASK_OURS;
		ss_branches_offer(branching);
		POOL_TRY(write_branch(branching->writer, &task->head, &task->branch));
	}
	collect_branches(branching, true);
	return pool_map_growth(branching->writer->pool);
}

PoolStatus
ss_branches_write(TreeWriter *writer, InnerNode *root, const Subtree *children)
{
	Branching branching = {.writer = writer, .count = root->node.count};
	ChainWriter nodes = writer->nodes;
	PackWriter records = writer->filler.pack;
	PoolStatus status;

	list_tasks(&branching, children);
	writer->branching = &branching;
	status = write_tasks(&branching);
	writer->branching = NULL;
	POOL_TRY(status);
	writer->nodes = nodes;
	writer->filler.pack = records;
	writer->leaves = 0;
	writer->last_leaf = 0;
	for (uint32_t i = 0; i < branching.count; i++)
	{
		const Branch *branch = &branching.tasks[i].branch;

		graft_chains(writer, branch);
		renumber(writer, root->children[i] = branch->root);
		root->last_leaves[i] = writer->leaves;
	}
	return POOL_OK;
}
