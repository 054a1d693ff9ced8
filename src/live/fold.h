/*
 * Folds a live view's unfolded states into its folded ones, or builds it again if it is stale.  The
 * folder and the SQL functions call this.
 *
 * Both replace the states that one snapshot sees by others with the same sum.  Writers only append,
 * so they go on meanwhile, and their states count on top of either.
 */
#ifndef PMACCEL_LIVE_FOLD_H
#define PMACCEL_LIVE_FOLD_H

#include "live/parts/registry.h"

typedef enum FoldMode
{
	FOLD_UNASKED, /* by the folder, which gets the error of a rebuild in the result */
	FOLD_ASKED,
	FOLD_REBUILD /* even if the view is not stale */
} FoldMode;

typedef struct FoldResult
{
	const char *obstacle; /* why the view stays stale, or NULL */
	ErrorData *failure;   /* of the view's query, in a rebuild; or NULL */
	bool has_rebuilt;
	int64 unfolded_removed;
	int64 folded_changed;
} FoldResult;

/*
 * Locks the view against DDL and against other folds, until the transaction ends.  Returns NULL if
 * it is not a live view, or if "waits" is false and another process is folding it.
 */
extern LiveView *fold_lock(Oid view, bool waits);

/*
 * Makes any triggers that the view lacks, and returns whether it did.  That locks writers out until
 * the transaction ends.
 */
extern bool fold_restore_triggers(LiveView *view);

/* Long work calls long_work_check(). */
extern FoldResult fold_view(LiveView *view, FoldMode mode);

#endif
