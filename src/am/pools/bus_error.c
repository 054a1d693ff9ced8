/*
 * Turns a SIGBUS in a pool into an error.  handle_get() installs the handler.
 *
 * A mapped page can fail in ways that no earlier check rules out: a read error, poisoned persistent
 * memory, a file truncated by someone else, or a full file system that copies on write.  The kernel
 * then sends SIGBUS, and if that killed the backend the postmaster would restart the server.
 *
 * The signal comes from our own load or store, never from within malloc() or the like.  So the
 * handler can raise an error, as PostgreSQL's does for SIGFPE.  Other backends then see a writer
 * that stopped between two stores, which every structure allows for.
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "am/pools/bus_error.h"
#include "am/pools/handle.h"
#include "common/worker_requests.h"

static struct sigaction previous_action;

static void
on_bus_error(int signal_number, siginfo_t *facts, void *context)
{
	bool is_fault = facts->si_code > 0 && facts->si_code != BUS_MCEERR_AO;
	IndexHandle *handle = is_fault ? handle_mapping(facts->si_addr) : NULL;

	if (handle == NULL)
	{
		sigaction(SIGBUS, &previous_action, NULL);
		(void) raise(SIGBUS);
		return;
	}

	/*
	 * We cannot mark the header as damaged, since it may be the page that failed.  Remove the file
	 * instead.
	 */
	unlink(handle->pool.path);
	shared_advance_generation(handle->tag);
	launcher_request_visit(false);
	ereport(
		ERROR, errcode(ERRCODE_IO_ERROR),
		errmsg("could not access a page of pool file \"%s\"", handle->pool.path),
		errdetail(
			"The file was truncated, its device failed, or its file system is full. The pool will be rebuilt."));
}

void
bus_errors_catch(void)
{
	/* The handler does not return, so the signal must not be left blocked. */
	struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_NODEFER};

	sigaction(SIGBUS, &action, &previous_action);
}
