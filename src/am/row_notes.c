/*
 * Sorting of row notes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "am/row_notes.h"

#define ST_SORT sort_by_row
#define ST_ELEMENT_TYPE GhostSlot
#define ST_COMPARE(a, b) (((a)->row > (b)->row) - ((a)->row < (b)->row))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
row_notes_sort(GhostSlot *notes, size_t count)
{
	sort_by_row(notes, count);
}
