/*
 * How a backend asks for the folder, the worker that folds its database's live views.  While one
 * runs, it holds the database's place in shared memory, and asking costs one read of that.
 */
#ifndef PMACCEL_LIVE_SUMMONS_H
#define PMACCEL_LIVE_SUMMONS_H

extern void summon_folder(void);

/* The same, once this transaction's changes can be seen. */
extern void summon_folder_at_commit(void);
extern void summons_at_end(bool committed);

/* Whether this database has a folder at work. */
extern bool folder_is_present(void);

/* Whether one more database may have a folder that stays. */
extern bool folder_has_room(void);

/* For the folder.  Returns false if there is no room, or the place is another database's. */
extern bool folder_take_place(void);
extern void folder_leave_place(void);

#endif
