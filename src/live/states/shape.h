/*
 * A live view's query, taken apart: its keys, what each group must remember, and how the view's
 * columns follow from those.  The registry keeps a Shape for each view, and all of src/live uses
 * it.
 */
#ifndef PMACCEL_LIVE_SHAPE_H
#define PMACCEL_LIVE_SHAPE_H

#include "nodes/parsenodes.h"
#include "utils/sortsupport.h"

#include "agg/states/state.h"
#include "live/states/group_keys.h"

/* In a Shape's expressions, the varno of both the table and the groups. */
#define SHAPE_VARNO 1

/* An Output that has no such measure. */
#define NO_MEASURE (-1)

typedef enum MeasureKind
{
	MEASURE_COUNT,
	MEASURE_TRUTH,
	MEASURE_DECIMAL, /* of integers, money or numerics */
	MEASURE_FLOAT,
	MEASURE_INTERVAL,
	MEASURE_EXTREME
} MeasureKind;

/* One thing that a group remembers of its rows.  sum(x) and avg(x) share one. */
typedef struct Measure
{
	MeasureKind kind;
	bool of_squares;
	Expr *argument; /* NULL for count(*) */
	Expr *filter;   /* or NULL */
	ValueType type; /* of the argument */

	/* For an extreme: the operator by which the wanted value sorts first. */
	Oid sort_operator;
	SortSupportData order;
} Measure;

typedef enum OutputKind
{
	OUTPUT_ROWS,
	OUTPUT_COUNT,
	OUTPUT_ALL_TRUE,
	OUTPUT_ANY_TRUE,
	OUTPUT_EXTREME,
	OUTPUT_STATISTIC
} OutputKind;

/* One aggregate of the query. */
typedef struct Output
{
	Aggref *aggref;
	OutputKind kind;
	Statistic statistic;
	int measure;
	int squares;
} Output;

typedef struct Shape
{
	MemoryContext memory;
	Query *query; /* as the view has it */
	Oid table;
	bool reads_children; /* it does not say ONLY */
	Expr *where;         /* or NULL */
	List *columns;       /* the numbers of those that any expression reads */

	int key_count;
	GroupKey *keys;
	int measure_count;
	Measure *measures;
	int output_count;
	Output *outputs;
	bool has_extremes;

	/* The view's columns and its HAVING, in terms of a group's keys followed by its outputs. */
	List *targets;
	Node *having;

	/* The functions that the rows go through, other than PostgreSQL's own. */
	List *user_functions;
	bool may_read_settings; /* an expression may depend on search_path or an output style */
	bool may_fail;          /* some row could raise an error */

	List *planned; /* tally.c's cache of the expressions, simplified */
} Shape;

/*
 * Takes a query from parse analysis or from a view's rule.  If it cannot be kept current, this
 * returns NULL, and sets *refusal to the name of the construct.  No function of the user's runs.
 */
extern Shape *shape_create(Query *query, const char **refusal);

/* The WHERE, the keys, and then each measure's filter and argument.  An absent one is NULL. */
extern List *shape_row_expressions(const Shape *shape);

/* The keys and then the aggregates. */
extern List *shape_group_expressions(const Shape *shape);

/* Whether it is anything but a plain column, or NULL. */
extern bool expression_may_fail(const Expr *expression);

/* refusals.c: each returns the name of a construct that no live view can have, or NULL. */
extern const char *refuse_clauses(const Query *query);
extern const char *refuse_row_expression(Node *expression, Oid table);
extern const char *refuse_group_expression(Node *expression);
extern const char *refuse_type(Oid type);

/* measures.c: sets up an output and adds its measures to the shape, or returns a refusal. */
extern const char *output_init(Output *output, Aggref *aggref, Shape *shape);

#endif
