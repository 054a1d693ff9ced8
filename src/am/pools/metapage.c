/*
 * All the WAL that an index writes.  It uses only the server's own record types, so replay does
 * not need the extension.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "storage/smgr.h"

#include "am/pools/metapage.h"

#define METAPAGE_MAGIC 0x706d6178

typedef struct Metapage
{
	uint64 magic;
	PoolToken token;
	char search_path[FLEXIBLE_ARRAY_MEMBER]; /* empty if it is not known */
} Metapage;

PoolToken
token_generate(void)
{
	PoolToken token;

	if (!pg_strong_random(&token, sizeof(token)))
		ereport(ERROR, errmsg("could not generate a random token"));
	token.words[0] |= 1;
	return token;
}

static void
format_page(Page page, PoolToken token, const char *search_path)
{
	Metapage *metapage = (Metapage *) PageGetContents(page);
	size_t length = strnlen(search_path, MAX_RECORDED_SEARCH_PATH);

	PageInit(page, BLCKSZ, 0);
	*metapage = (Metapage){METAPAGE_MAGIC, token};
	memcpy(metapage->search_path, search_path, length);

	/* WAL leaves out what lies past pd_lower.  That part reads as zeros, which end the path. */
	((PageHeader) page)->pd_lower = metapage->search_path + length - page;
}

void
metapage_create(Relation index, ForkNumber fork, const char *search_path)
{
	Buffer buffer = extend_fork(index, fork);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	START_CRIT_SECTION();
	format_page(BufferGetPage(buffer), VOID_TOKEN, search_path);
	MarkBufferDirty(buffer);
	if (fork == INIT_FORKNUM || RelationNeedsWAL(index))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

Buffer
metapage_lock(Relation index)
{
	Buffer buffer;

	if (RelationGetNumberOfBlocks(index) == 0)
		return InvalidBuffer;
	buffer = ReadBuffer(index, 0);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	return buffer;
}

PoolToken
metapage_token(Buffer buffer)
{
	const Metapage *metapage = (const Metapage *) PageGetContents(BufferGetPage(buffer));

	return metapage->magic == METAPAGE_MAGIC ? metapage->token : VOID_TOKEN;
}

static char *
copy_search_path(Buffer buffer)
{
	const Metapage *metapage = (const Metapage *) PageGetContents(BufferGetPage(buffer));

	return pnstrdup(metapage->search_path,
					metapage->magic == METAPAGE_MAGIC ? MAX_RECORDED_SEARCH_PATH : 0);
}

char *
metapage_search_path(Relation index)
{
	Buffer buffer = metapage_lock(index);
	char *search_path;

	if (!BufferIsValid(buffer))
		return pstrdup("");
	search_path = copy_search_path(buffer);
	UnlockReleaseBuffer(buffer);
	return search_path;
}

/* REINDEX must also work when the old file is missing or damaged. */
char *
metapage_former_search_path(RelFileLocator storage, char persistence)
{
	SMgrRelation file = smgropen(storage, INVALID_PROC_NUMBER);
	Buffer buffer;
	char *search_path;

	if (!smgrexists(file, MAIN_FORKNUM) || smgrnblocks(file, MAIN_FORKNUM) == 0)
		return pstrdup("");
	buffer = ReadBufferWithoutRelcache(storage, MAIN_FORKNUM, 0, RBM_ZERO_ON_ERROR, NULL,
									   persistence == RELPERSISTENCE_PERMANENT);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	search_path = copy_search_path(buffer);
	UnlockReleaseBuffer(buffer);
	return search_path;
}

XLogRecPtr
metapage_set_token(Relation index, Buffer buffer, PoolToken token)
{
	char *search_path = copy_search_path(buffer);
	GenericXLogState *record = GenericXLogStart(index);

	format_page(GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE), token,
				search_path);
	pfree(search_path);
	return GenericXLogFinish(record);
}

XLogRecPtr
wal_barrier(void)
{
	char nothing = 0;
	XLogRecPtr end;

	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	end = XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	XLogFlush(end);
	return end;
}
