/*
 * Sorts fixed-length records of unsigned 64-bit words within work_mem.  The scans of fbrtree and
 * sstree use it when they must order more matches than a batch may hold.
 */
#ifndef PMACCEL_WORD_SORT_H
#define PMACCEL_WORD_SORT_H

typedef struct WordSort WordSort;

/*
 * Records have "length" words, and are ordered by their first "key_length".  With
 * "is_bounded", the sort keeps only as many of the first records as fit in memory, so that it
 * needs no temporary file.  The sort lives in the current memory context.
 */
extern WordSort *word_sort_begin(int length, int key_length, bool is_bounded);

extern void word_sort_put(WordSort *sort, const uint64 *record);

/* Call once, after the last word_sort_put() and before the first word_sort_get(). */
extern void word_sort_perform(WordSort *sort);

/* Copies out the next record.  At the end it returns false, and leaves "record" as it was. */
extern bool word_sort_get(WordSort *sort, uint64 *record);

/* Did a bounded sort discard any record? */
extern bool word_sort_is_truncated(const WordSort *sort);

/* Frees the sort, and deletes its temporary file. */
extern void word_sort_end(WordSort *sort);

#endif
