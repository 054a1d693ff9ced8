/*
 * The directory of pool files.  The postmaster locks it, builds publish files in it, and the
 * launcher and the ends of transactions remove them.  Its default name begins with "pgsql_tmp",
 * which backup tools, pg_rewind and pg_checksums pass over.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "am/pools/pool_directory.h"
#include "common/settings.h"
#include "common/shared.h"
#include "pmem/disk_space.h"
#include "pmem/hash.h"

#define POOL_SUFFIX ".pool"
#define DRAFT_SUFFIX ".draft"

/* What release 1.0 kept in the data directory. */
#define FORMER_DIRECTORY "pmaccel"
#define FORMER_HISTORY_FILE "pmaccel.runs"

/*
 * A server holds a read lock on one random byte of the directory, and refuses a directory in which
 * another byte is locked.  Unlike flock(), such a lock does not pass to the logging collector,
 * which may outlive the server.
 */
static int directory_fd = -1;
static off_t own_byte;

uint32
pool_name_tag(const PoolName *name)
{
	uint32 tag = (uint32) mix_bytes(0, name, sizeof(*name));

	return tag == 0 ? 1 : tag;
}

static void
format_path(const PoolName *name, const char *suffix, char *path)
{
	snprintf(path, MAXPGPATH, "%s/%u_%u_%u%s", setting_pool_directory, name->database,
			 name->tablespace, name->file, suffix);
}

void
pool_file_path(const PoolName *name, char *path)
{
	format_path(name, POOL_SUFFIX, path);
}

void
pool_draft_path(const PoolName *name, char *path)
{
	format_path(name, DRAFT_SUFFIX, path);
}

static void
forget_directory_if_removed(void)
{
	struct stat facts;

	if (directory_fd < 0 || fstat(directory_fd, &facts) != 0 || facts.st_nlink > 0)
		return;
	close(directory_fd);
	ReleaseExternalFD();
	directory_fd = -1;
}

static bool
lock_own_byte(int fd)
{
	struct flock lock = {.l_type = F_RDLCK, .l_start = own_byte, .l_len = 1};

	return fcntl(fd, F_SETLK, &lock) == 0;
}

/* A length of zero has no end. */
static bool
is_unlocked(int fd, off_t start, off_t length)
{
	struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = length};

	if (fcntl(fd, F_GETLK, &lock) != 0)
		return false;
	errno = EWOULDBLOCK;
	return lock.l_type == F_UNLCK;
}

/*
 * Pools hold keys, and their names can be foreseen, so nobody else may read the directory or put
 * files in it.  CREATE TABLESPACE takes a directory over in the same way.
 */
static bool
make_private(int fd)
{
	const mode_t others = S_IRWXG | S_IRWXO;
	struct stat facts;

	if (fstat(fd, &facts) != 0)
		return false;
	errno = EPERM;
	return facts.st_uid == geteuid() &&
		   ((facts.st_mode & others) == 0 || fchmod(fd, facts.st_mode & S_IRWXU) == 0);
}

/* Leaves the reason for a failure in errno. */
static bool
lock_directory(void)
{
	int fd;
	int reason;

	forget_directory_if_removed();
	if (directory_fd >= 0)
		return true;
	if (MakePGDirectory(setting_pool_directory) != 0 && errno != EEXIST)
		return false;
	fd = BasicOpenFile(setting_pool_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return false;
	if (lock_own_byte(fd) && is_unlocked(fd, 0, own_byte) && is_unlocked(fd, own_byte + 1, 0) &&
		make_private(fd))
	{
		directory_fd = fd;
		ReserveExternalFD();
		return true;
	}
	reason = errno;
	close(fd);
	errno = reason;
	return false;
}

static void
report_unusable(int error_level)
{
	if (errno == EWOULDBLOCK)
		ereport(Max(error_level, IsUnderPostmaster ? ERROR : FATAL), errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("pool directory \"%s\" is in use by another server", setting_pool_directory),
				errhint("Give each server its own pmaccel.pool_directory."));
	ereport(
		error_level, errcode_for_file_access(),
		errmsg("could not use pool directory \"%s\": %m", setting_pool_directory),
		errhint(
			"Set pmaccel.pool_directory to a directory that the server's user owns and can write to."));
}

void
pool_directory_claim(uint64 random)
{
	if (own_byte == 0)
		own_byte = (off_t) (random >> 2) + 1;

	/*
	 * Unless another server has it, the rest of the database can serve without us.  pg_upgrade
	 * --check starts the new server while the old one, which may have the same directory, runs.
	 */
	if (!lock_directory() && !IsBinaryUpgrade)
		report_unusable(WARNING);
}

/* If the postmaster could not lock the directory at its start, each process tries for itself. */
bool
pool_directory_is_usable(void)
{
	return lock_directory();
}

void
pool_directory_require(void)
{
	if (!pool_directory_is_usable())
		report_unusable(ERROR);
}

/* Returns the suffix. */
static const char *
parse_name(const char *text, PoolName *name)
{
	Oid *parts[] = {&name->database, &name->tablespace, &name->file};
	char *end = NULL;

	for (size_t i = 0; i < lengthof(parts); i++, text = end + 1)
	{
		*parts[i] = (Oid) strtoul(text, &end, 10);
		if (end == text || (i + 1 < lengthof(parts) && *end != '_'))
			return "";
	}
	name->temporary = false;
	return end;
}

void
pool_directory_list(PoolFileVisitor visit, void *context)
{
	struct dirent *file;
	DIR *directory;

	if (directory_fd < 0 || (directory = AllocateDir(setting_pool_directory)) == NULL)
		return;
	while ((file = ReadDirExtended(directory, setting_pool_directory, LOG)) != NULL)
	{
		PoolName name;
		const char *suffix = parse_name(file->d_name, &name);
		bool is_pool = strcmp(suffix, POOL_SUFFIX) == 0;
		char path[MAXPGPATH];

		if (!is_pool && strcmp(suffix, DRAFT_SUFFIX) != 0)
			continue;
		format_path(&name, suffix, path);
		visit(is_pool ? &name : NULL, path, context);
	}
	FreeDir(directory);

	/* Closing any descriptor of the directory lets go of this process's lock. */
	(void) lock_own_byte(directory_fd);
}

/* It may still be the directory in use.  If it is a link, its owner put it there, so it stays. */
void
pool_directory_remove_former(void)
{
	struct stat former;
	struct stat current;
	struct dirent *file;
	DIR *directory;

	unlink(FORMER_HISTORY_FILE);
	if (lstat(FORMER_DIRECTORY, &former) != 0 || !S_ISDIR(former.st_mode) ||
		(stat(setting_pool_directory, &current) == 0 && current.st_dev == former.st_dev &&
		 current.st_ino == former.st_ino))
		return;
	directory = AllocateDir(FORMER_DIRECTORY);
	while ((file = ReadDirExtended(directory, FORMER_DIRECTORY, LOG)) != NULL)
	{
		const char *suffix = parse_name(file->d_name, &(PoolName){0});

		if (strcmp(suffix, POOL_SUFFIX) == 0 || strcmp(suffix, DRAFT_SUFFIX) == 0)
			unlinkat(dirfd(directory), file->d_name, 0);
	}
	FreeDir(directory);
	rmdir(FORMER_DIRECTORY);
}

void
pool_directory_sync(void)
{
	/*
	 * We ignore a failure.  At worst a power cut then loses a pool's name, and that pool is
	 * rebuilt.
	 */
	if (directory_fd >= 0)
		(void) pg_fsync(directory_fd);
}

bool
pool_file_peek(const char *path, PoolHeader *header)
{
	int fd = BasicOpenFile(path, O_RDONLY | O_CLOEXEC);
	struct stat facts;
	bool sound;

	if (fd < 0)
		return false;

	/* Read-ahead would put the header, which every writer dirties, in a large folio. */
	(void) posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	sound = read(fd, header, sizeof(*header)) == sizeof(*header) && header_fault(header) == NULL &&
			fstat(fd, &facts) == 0 && (uint64) facts.st_size >= header->space.size;
	close(fd);
	return sound;
}

bool
pool_file_fill_holes(const char *path)
{
	int fd = BasicOpenFile(path, O_RDWR | O_CLOEXEC);
	bool whole;
	int reason;

	if (fd < 0)
		return false;
	whole = disk_space_fill_holes(fd);
	reason = errno;
	close(fd);
	errno = reason;
	return whole;
}

void
pool_file_publish(const PoolName *name, const char *draft)
{
	char path[MAXPGPATH];

	/*
	 * The launcher may have found an older index of the same file number gone, and be about to
	 * unlink its pool.  It holds this lock from that test to the unlink, so it cannot remove ours.
	 */
	pool_file_path(name, path);
	LWLockAcquire(shared_lock(LOCK_GLOBAL, LOCK_DIRECTORY), LW_EXCLUSIVE);
	if (rename(draft, path) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not rename pool file \"%s\" to \"%s\": %m", draft, path));
	LWLockRelease(shared_lock(LOCK_GLOBAL, LOCK_DIRECTORY));
}

/*
 * Is the index's own storage gone?  PostgreSQL truncates a dropped relation's first file at commit,
 * and unlinks it at the next checkpoint.  A live index always has its metapage there.
 */
static bool
is_orphaned(const PoolName *name)
{
	RelFileLocator locator = {
		.spcOid = name->tablespace, .dbOid = name->database, .relNumber = name->file};
	char *path = main_fork_path(locator);
	struct stat facts;
	bool gone = stat(path, &facts) == 0 ? facts.st_size == 0 : errno == ENOENT;

	pfree(path);
	return gone;
}

/*
 * An unlinked file keeps its blocks while any backend has it mapped, and an idle one may do so for
 * days.  So wait until nobody is using the pool, and then punch the blocks out.
 */
static void
release_blocks(const PoolName *name, int fd)
{
	struct stat facts;

	shared_advance_generation(pool_name_tag(name));
	shared_drain(pool_name_tag(name));
	if (fstat(fd, &facts) == 0 && facts.st_nlink == 0)
		(void) fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, facts.st_size);
}

static bool
remove_file(const PoolName *name, bool only_if_orphaned)
{
	char path[MAXPGPATH];
	volatile bool removed = false;
	volatile int fd = -1;

	pool_file_path(name, path);
	if (directory_fd < 0 || access(path, F_OK) != 0)
		return false;
	LWLockAcquire(shared_lock(LOCK_GLOBAL, LOCK_DIRECTORY), LW_EXCLUSIVE);
	if (!only_if_orphaned || is_orphaned(name))
	{
		fd = BasicOpenFile(path, O_RDWR | O_CLOEXEC);
		removed = unlink(path) == 0;
	}
	LWLockRelease(shared_lock(LOCK_GLOBAL, LOCK_DIRECTORY));
	PG_TRY();
	{
		if (removed)
			release_blocks(name, fd);
	}
	PG_FINALLY();
	{
		if (fd >= 0)
			close(fd);
	}
	PG_END_TRY();
	return removed;
}

bool
pool_file_remove(const PoolName *name)
{
	return remove_file(name, false);
}

bool
pool_file_remove_if_orphaned(const PoolName *name)
{
	return is_orphaned(name) && remove_file(name, true);
}
