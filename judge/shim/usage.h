/*
 * Tells the server's log which of pmaccel's indexes and nodes the suite uses.
 */
#ifndef PMACCEL_JUDGE_USAGE_H
#define PMACCEL_JUDGE_USAGE_H

extern void usage_note(const char *verb, const char *name, Oid object);
extern void usage_init(void);

#endif
