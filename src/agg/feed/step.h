/*
 * The Feed's own structures, and the calls between the files of this folder.
 *
 * An expression is compiled into steps, each of which computes one vector from those of earlier
 * steps.  Every step but STEP_EXPRESSION is strict, so a filter need only make the first ones null.
 */
#ifndef PMACCEL_AGG_STEP_H
#define PMACCEL_AGG_STEP_H

#include "access/htup.h"
#include "executor/executor.h"

#include "agg/feed/feed.h"

typedef enum StepKind
{
	STEP_COLUMN,
	STEP_CONSTANT,
	STEP_EXPRESSION, /* PostgreSQL evaluates it, a row at a time */
	STEP_MASK,       /* its argument, or null where the filter is not true */
	STEP_CALL,       /* a strict built-in function whose result is passed by value */
	STEP_DECODE,     /* its argument as decimals */
	STEP_ADD,        /* of decimals, as are the next two */
	STEP_SUBTRACT,
	STEP_MULTIPLY,
	STEP_TO_DOUBLE
} StepKind;

#define MOST_STEP_ARGUMENTS 3

typedef struct Calendar Calendar;

typedef struct Step
{
	Vector vector;
	StepKind kind;
	Expr *expression;
	const struct Step *filter;
	const struct Step *arguments[MOST_STEP_ARGUMENTS];
	int16 length; /* of the expression's type */
	bool by_value;

	int column;            /* STEP_COLUMN: counted from zero */
	ExprState *state;      /* STEP_EXPRESSION */
	List *columns;         /* the steps of the columns that it reads, if the Feed reads pages */
	FunctionCallInfo call; /* STEP_CALL */
	Calendar *calendar;    /* a faster way to the same results, or NULL */
} Step;

/* The most pages that the rows of one vector come from. */
#define MOST_PINNED_PAGES 8

/* The tuples of the current vectors, where the Feed reads pages. */
typedef struct Pages
{
	ScanState *scan;
	bool is_exhausted;
	int pin_count;
	Buffer pins[MOST_PINNED_PAGES];
	HeapTupleHeader tuples[VECTOR_ROWS];

	/* See deform.c. */
	const char *cursors[VECTOR_ROWS];
	int next_column;
	int fixed_offset;
	bool has_nulls;
} Pages;

struct Feed
{
	PlanState *node;
	PlanState *child;
	Pages *pages; /* NULL if the child is asked for its rows */

	/* Each list of steps is in the order in which they must run. */
	List *steps;
	List *filter_steps; /* those of the scan's filter */
	const Step *filter; /* the last of those */
	Step **columns;     /* for each column of the table or the child; NULL if it is not read */
	int column_count;   /* how far a row must be deformed */
	int filter_columns; /* and how far for the filter */
	bool is_volatile;   /* some expression must run exactly as often as written, and in order */
	bool is_done;

	ExprContext *context; /* its memory is reset after each row */
	TupleTableSlot *row;  /* where STEP_EXPRESSION finds a row from the pages */
	MemoryContext values; /* what the vectors point to; it is reset for each new set of rows */
};

/* compile.c */
extern void compile_scan_filter(Feed *feed);

/* evaluate.c */
extern void evaluate_steps(Feed *feed, List *steps, int count);

/* Stores a copy of a value in the step's vector, and returns the bytes that this took. */
extern size_t step_keep_value(Feed *feed, Step *step, int row, Datum value, bool null);

/* pages.c.  Reads tuples that pass the filter into the columns.  Returns zero only at the end. */
extern int pages_read(Feed *feed);

/* deform.c */
extern void deform_begin(Pages *pages, int count);

/* Fills in the Feed's columns from where the last call ended, up to "end". */
extern void deform_columns(Feed *feed, int end, int count);

/* calendar.c.  Returns NULL unless the call cuts a timestamp down to a day, an hour or the like. */
extern Calendar *calendar_create(Oid function, List *arguments);
extern void calendar_forget(Calendar *calendar);
extern void calendar_evaluate(Step *step, int count);

static inline bool
step_is_true(const Step *step, int row)
{
	return !step->vector.nulls[row] && DatumGetBool(step->vector.values[row]);
}

#endif
