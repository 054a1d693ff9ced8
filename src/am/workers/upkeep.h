/*
 * What the database worker does for one index.
 */
#ifndef PMACCEL_UPKEEP_H
#define PMACCEL_UPKEEP_H

#include "am/workers/worker.h"

/* Each stage is done for all indexes before the next, so that urgent and quick work comes first. */
typedef enum Stage
{
	STAGE_FOLLOW,
	STAGE_OPEN,
	STAGE_REBUILD,
	STAGE_CHECK,
	STAGE_SEAL,
	STAGE_TIDY,
	STAGE_SCRUB,
	STAGE_NONE
} Stage;

/* Does one stage, if the index needs it.  The visit is unfinished if it may need a later one. */
extern VisitOutcome upkeep_serve(Relation index, Stage stage);

#endif
