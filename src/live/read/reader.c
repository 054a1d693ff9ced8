/*
 * Merges each group's folded and unfolded states as it is read.
 *
 * A lookup adds up what the two indexes find for one hash.  A read of all groups first puts the
 * unfolded states in a buffer tree, and notes their hashes in a filter.  A folded state that the
 * filter rules out is whole, and goes straight to the caller; the others join the tree.  Either way
 * the marked groups are put aside, and come last.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "executor/nodeHash.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "live/parts/header.h"
#include "live/parts/pending.h"
#include "live/parts/recount.h"
#include "live/parts/summons.h"
#include "live/read/reader.h"
#include "live/states/bundle.h"

/* With at most 150 states in a page, the filter rules out all but a twentieth of other hashes. */
#define FILTER_BYTES_PER_PAGE 512
#define STATES_PER_PAGE 100

typedef enum Phase
{
	PHASE_LOOKUPS,
	PHASE_FOLDED,
	PHASE_MERGED,
	PHASE_RECOUNTED,
	PHASE_DONE
} Phase;

struct Reader
{
	LiveView *view;
	const Shape *shape;
	ReadRequest request;
	StateTables tables;
	StateCursor folded;
	StateCursor unfolded;
	MemoryContext pass_memory;   /* until the next restart */
	MemoryContext bundle_memory; /* until the next bundle */
	StringInfoData sums[2];

	Phase phase;
	const uint64 *hashes; /* those that are left to look up */
	size_t hash_count;
	uint8 *filter;
	uint64 filter_mask;
	Bundler *bundler;
	Recount *recount;
	Bytes groups; /* those of the present bundle that have yet to be returned */
};

static const char *
judge_header(Reader *reader, const Standing *standing)
{
	bool is_own;
	Header header = header_read(&reader->folded, &reader->unfolded, &is_own);

	if (header.fingerprint != header_expected(standing, &reader->tables))
	{
		summon_folder();
		return "it has yet to be built again, or was built after this snapshot";
	}

	/* A build or a fold takes a new snapshot, and so may have counted rows that ours cannot see. */
	if (is_own && IsolationUsesXactSnapshot())
		return "this transaction has built or folded it, under a later snapshot";
	return NULL;
}

Reader *
reader_begin(LiveView *view, const Standing *standing, const ReadRequest *request,
			 const char **reason)
{
	Reader *reader = palloc0(sizeof(Reader));

	*reason = standing->obstacle;
	if (standing->lacks_only_triggers)
		summon_folder();
	if (*reason == NULL && pending_tears(view->view, request->snapshot))
		*reason = "a statement of this transaction has yet to record its changes";
	if (*reason == NULL)
		*reason = state_tables_open(view, AccessShareLock, &reader->tables);
	if (*reason != NULL)
		return NULL;
	reader->view = view;
	reader->shape = view->shape;
	reader->request = *request;
	reader->pass_memory =
		AllocSetContextCreate(CurrentMemoryContext, "live view read", ALLOCSET_DEFAULT_SIZES);
	reader->bundle_memory =
		AllocSetContextCreate(CurrentMemoryContext, "live view bundle", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&reader->sums[0]);
	initStringInfo(&reader->sums[1]);
	state_cursor_begin(&reader->folded, &reader->tables.folded, request->snapshot);
	state_cursor_begin(&reader->unfolded, &reader->tables.unfolded, request->snapshot);
	*reason = judge_header(reader, standing);
	if (*reason == NULL)
		return reader;
	reader_end(reader);
	return NULL;
}

static void
drop_bundler(Reader *reader)
{
	if (reader->bundler != NULL)
		bundler_end(reader->bundler);
	reader->bundler = NULL;
}

static bool
next_row(Reader *reader, StateCursor *cursor)
{
	while (state_cursor_next(cursor))
		if (cursor->hash != HEADER_HASH)
		{
			reader->request.counts->states++;
			return true;
		}
	return false;
}

static void
gather_unfolded(Reader *reader)
{
	uint64 pages = RelationGetNumberOfBlocks(reader->tables.unfolded.heap) + 1;
	size_t most = Min(get_hash_memory_limit() / 2, MaxAllocSize);
	size_t bytes = pg_prevpower2_64(Min(pages * FILTER_BYTES_PER_PAGE, most));
	StateCursor *cursor = &reader->unfolded;

	reader->filter = palloc0(bytes);
	reader->filter_mask = bytes * BITS_PER_BYTE - 1;
	reader->bundler = bundler_begin(reader->shape, (double) (pages * STATES_PER_PAGE));
	state_cursor_rewind(cursor);
	while (next_row(reader, cursor))
	{
		uint64 bit = cursor->hash & reader->filter_mask;

		reader->filter[bit / BITS_PER_BYTE] |= 1 << bit % BITS_PER_BYTE;
		bundler_add(reader->bundler, cursor->hash, cursor->bundle);
	}
	state_cursor_rewind(&reader->folded);
}

void
reader_restart(Reader *reader, const uint64 *hashes, size_t count)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->pass_memory);

	drop_bundler(reader);
	MemoryContextReset(reader->pass_memory);
	reader->recount = NULL;
	reader->groups = (Bytes){0};
	reader->hashes = hashes;
	reader->hash_count = count;
	reader->phase = hashes != NULL ? PHASE_LOOKUPS : PHASE_FOLDED;
	if (hashes == NULL)
		gather_unfolded(reader);
	MemoryContextSwitchTo(caller);
}

static Bytes
look_up(Reader *reader, uint64 hash)
{
	StateCursor *cursors[] = {&reader->folded, &reader->unfolded};
	Bytes sum = {0};
	int turn = 0;

	for (size_t i = 0; i < lengthof(cursors); i++)
	{
		state_cursor_seek(cursors[i], hash);
		while (next_row(reader, cursors[i]))
		{
			Bytes more = cursors[i]->bundle;
			char *out = reserve_bytes(&reader->sums[turn ^= 1], sum.size + more.size);

			sum = (Bytes){out, bundle_merge(reader->shape, sum, more, out)};
		}
	}
	return sum;
}

/* Returns false at the end of the folded table. */
static bool
next_whole_folded(Reader *reader)
{
	StateCursor *cursor = &reader->folded;

	while (next_row(reader, cursor))
	{
		uint64 bit = cursor->hash & reader->filter_mask;

		if ((reader->filter[bit / BITS_PER_BYTE] >> bit % BITS_PER_BYTE & 1) == 0)
			return true;
		bundler_add(reader->bundler, cursor->hash, cursor->bundle);
	}
	return false;
}

/* Returns the groups of a merged bundle, or none if they must wait for the recount. */
static Bytes
sound_groups(Reader *reader, uint64 hash, Bytes bundle)
{
	const ReadRequest *request = &reader->request;
	Bytes groups = bundle_groups(reader->shape, bundle);
	Bytes state;

	for (Bytes rest = groups; bundle_next(&rest, &state);)
	{
		if (!state_is_marked(reader->shape, state, request->measures) ||
			!request->is_wanted(request->context, state))
			continue;
		if (reader->recount == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(reader->pass_memory);

			reader->recount = recount_begin(reader->view, request->members);
			MemoryContextSwitchTo(caller);
		}
		recount_add(reader->recount, hash, groups);
		request->counts->recounted++;
		return (Bytes){0};
	}
	return groups;
}

static void
begin_recounted(Reader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->pass_memory);

	drop_bundler(reader);
	if (reader->recount != NULL)
		reader->bundler = recount_run(reader->recount, reader->request.snapshot);
	reader->phase = reader->bundler != NULL ? PHASE_RECOUNTED : PHASE_DONE;
	MemoryContextSwitchTo(caller);
}

/* Either finds a bundle's groups, which may be none, or goes on to the next phase. */
static void
advance(Reader *reader)
{
	uint64 hash;
	Bytes bundle;

	switch (reader->phase)
	{
		case PHASE_LOOKUPS:
			if (reader->hash_count == 0)
			{
				begin_recounted(reader);
				break;
			}
			hash = *reader->hashes++;
			reader->hash_count--;
			reader->groups = sound_groups(reader, hash, look_up(reader, hash));
			break;
		case PHASE_FOLDED:
			if (next_whole_folded(reader))
				reader->groups = bundle_groups(reader->shape, reader->folded.bundle);
			else
				reader->phase = PHASE_MERGED;
			break;
		case PHASE_MERGED:
			if (bundler_next(reader->bundler, &hash, &bundle))
				reader->groups = sound_groups(reader, hash, bundle);
			else
				begin_recounted(reader);
			break;
		default:
			if (bundler_next(reader->bundler, &hash, &bundle))
				reader->groups = bundle_groups(reader->shape, bundle);
			else
				reader->phase = PHASE_DONE;
	}
}

bool
reader_next(Reader *reader, Bytes *state)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->bundle_memory);

	while (reader->groups.size == 0 && reader->phase != PHASE_DONE)
	{
		if (!reader->bundle_memory->isReset)
			MemoryContextReset(reader->bundle_memory);
		advance(reader);
	}
	MemoryContextSwitchTo(caller);
	return bundle_next(&reader->groups, state);
}

void
reader_end(Reader *reader)
{
	drop_bundler(reader);
	state_cursor_end(&reader->folded);
	state_cursor_end(&reader->unfolded);
	state_tables_close(&reader->tables);
}
