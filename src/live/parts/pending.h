/*
 * This backend's statements that have changed a live view's table, and have yet to append their
 * states.  A trigger or a volatile function may read the view in between.  It sees the rows, and so
 * must run the view's query.
 */
#ifndef PMACCEL_LIVE_PENDING_H
#define PMACCEL_LIVE_PENDING_H

#include "utils/snapshot.h"

/* For the triggers before and after a statement.  "event" is its TRIGGER_EVENT_OPMASK. */
extern void pending_begin(Oid view, Oid relation, int event);
extern void pending_end(Oid view, Oid relation, int event);

/* Will a statement's trigger get the rows that were changed with this command ID? */
extern bool pending_covers(Oid view, CommandId command);

/* Might the snapshot see changes of this transaction, and not their states? */
extern bool pending_tears(Oid view, Snapshot snapshot);

extern void pending_abort(SubTransactionId subtransaction);
extern void pending_forget(void);

#endif
