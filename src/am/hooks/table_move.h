/*
 * Keeps indexes right when their table moves to another tablespace.
 */
#ifndef PMACCEL_TABLE_MOVE_H
#define PMACCEL_TABLE_MOVE_H

extern void table_move_init(void);

#endif
