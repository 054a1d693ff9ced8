/*
 * Turns the expressions that the fast grouper asks for, and the scan's filter, into steps.
 *
 * Where the Feed reads pages, an expression is first rewritten to refer to the table's columns, and
 * its calls of built-in functions become loops.  Otherwise only arithmetic on numerics is taken out
 * of PostgreSQL's hands, and all else is evaluated as each row arrives.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "agg/feed/step.h"
#include "agg/records/catalog.h"
#include "agg/records/record.h"

/* Where new steps go, and the filter under which they run. */
typedef struct Compiler
{
	Feed *feed;
	List **steps;
	const Step *filter;
} Compiler;

static Expr *
without_relabeling(Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	return expression;
}

/* Returns the function that the expression calls, or InvalidOid if it is no plain call. */
static Oid
called_function(const Expr *expression, List **arguments)
{
	*arguments = NIL;
	if (IsA(expression, FuncExpr))
	{
		*arguments = ((const FuncExpr *) expression)->args;
		return ((const FuncExpr *) expression)->funcid;
	}
	if (!IsA(expression, OpExpr))
		return InvalidOid;
	*arguments = ((const OpExpr *) expression)->args;
	return ((const OpExpr *) expression)->opfuncid;
}

static Step *
new_step(StepKind kind, Expr *expression, const Step *filter)
{
	Step *step = palloc0(sizeof(Step));

	step->kind = kind;
	step->expression = expression;
	step->filter = filter;
	get_typlenbyval(exprType((Node *) expression), &step->length, &step->by_value);
	if (kind >= STEP_DECODE && kind <= STEP_MULTIPLY)
		step->vector.decimals = palloc0(sizeof(Decimals));
	return step;
}

static const Step *
append(Compiler *compiler, Step *step)
{
	*compiler->steps = lappend(*compiler->steps, step);
	return step;
}

/* Returns an earlier step with the same result, or NULL. */
static const Step *
find_step(const Compiler *compiler, const Expr *expression, bool wants_decimals)
{
	ListCell *cell;

	if (compiler->feed->is_volatile)
		return NULL;
	foreach(cell, *compiler->steps)
	{
		const Step *step = lfirst(cell);

		if (step->filter == compiler->filter && (step->vector.decimals != NULL) == wants_decimals &&
			equal(step->expression, expression))
			return step;
	}
	return NULL;
}

static Step *
column_step(Feed *feed, Var *column)
{
	Step **step = &feed->columns[column->varattno - 1];

	if (*step == NULL)
	{
		*step = new_step(STEP_COLUMN, (Expr *) column, NULL);
		(*step)->column = column->varattno - 1;
		feed->column_count = Max(feed->column_count, column->varattno);
	}
	return *step;
}

static Step *
constant_step(Const *constant)
{
	Step *step = new_step(STEP_CONSTANT, (Expr *) constant, NULL);

	for (int i = 0; i < VECTOR_ROWS; i++)
	{
		step->vector.values[i] = constant->constvalue;
		step->vector.nulls[i] = constant->constisnull;
	}
	return step;
}

static const Step *
masked(Compiler *compiler, const Step *argument)
{
	Step *step;

	if (compiler->filter == NULL)
		return argument;
	step = new_step(STEP_MASK, argument->expression, compiler->filter);
	step->arguments[0] = argument;
	return append(compiler, step);
}

static const Step *
compile_for_postgres(Compiler *compiler, Expr *expression)
{
	Feed *feed = compiler->feed;
	Step *step = new_step(STEP_EXPRESSION, expression, compiler->filter);
	ListCell *cell;

	/*
	 * The expression's scan tuple will be the child's slot or feed->row, and not the node's own.
	 * So ExecInitExpr() must not specialize it for one type of slot.
	 */
	feed->node->scanopsfixed = false;
	step->state = ExecInitExpr(expression, feed->node);
	feed->node->scanopsfixed = true;
	if (feed->pages != NULL)
		foreach(cell, pull_var_clause((Node *) expression, 0))
			step->columns = list_append_unique_ptr(step->columns, column_step(feed, lfirst(cell)));
	return append(compiler, step);
}

/*
 * Whether a call may run as a loop.  A vector of long values could take any amount of memory, so
 * neither the result nor a computed argument may be passed by reference.
 */
static bool
is_light_call(Expr *expression, Oid function, List *arguments)
{
	ListCell *cell;

	if (!OidIsValid(function) || function >= FirstGenbkiObjectId || arguments == NIL ||
		list_length(arguments) > MOST_STEP_ARGUMENTS || !func_strict(function) ||
		!get_typbyval(exprType((Node *) expression)))
		return false;
	foreach(cell, arguments)
	{
		Expr *argument = without_relabeling(lfirst(cell));

		if (!IsA(argument, Var) && !IsA(argument, Const) &&
			!get_typbyval(exprType((Node *) argument)))
			return false;
	}
	return true;
}

static const Step *compile(Compiler *compiler, Expr *labeled);

static const Step *
compile_call(Compiler *compiler, Expr *expression, Oid function, List *arguments)
{
	Step *step = new_step(STEP_CALL, expression, compiler->filter);
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	int count = list_length(arguments);

	require_execute(function, GetUserId(), OBJECT_FUNCTION);
	for (int i = 0; i < count; i++)
		step->arguments[i] = compile(compiler, list_nth(arguments, i));
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expression, info);
	step->call = palloc0(SizeForFunctionCallInfo(count));
	InitFunctionCallInfoData(*step->call, info, count, exprInputCollation((Node *) expression),
							 NULL, NULL);
	step->calendar = calendar_create(function, arguments);
	return append(compiler, step);
}

static StepKind
decimal_operation(Oid function)
{
	switch (function)
	{
		case F_NUMERIC_ADD:
			return STEP_ADD;
		case F_NUMERIC_SUB:
			return STEP_SUBTRACT;
		case F_NUMERIC_MUL:
			return STEP_MULTIPLY;
		default:
			return STEP_DECODE;
	}
}

static const Step *
compile_decimals(Compiler *compiler, Expr *labeled)
{
	Expr *expression = without_relabeling(labeled);
	const Step *found = find_step(compiler, expression, true);
	List *arguments;
	Oid function = called_function(expression, &arguments);
	Step *step;

	check_stack_depth();
	if (found != NULL)
		return found;
	if (compiler->feed->is_volatile)
		function = InvalidOid;
	if (function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8)
	{
		require_execute(function, GetUserId(), OBJECT_FUNCTION);
		return compile_decimals(compiler, linitial(arguments));
	}
	step = new_step(decimal_operation(function), expression, compiler->filter);
	if (step->kind != STEP_DECODE && arguments != NIL)
	{
		require_execute(function, GetUserId(), OBJECT_FUNCTION);
		step->arguments[0] = compile_decimals(compiler, linitial(arguments));
		step->arguments[1] = compile_decimals(compiler, lsecond(arguments));
		return append(compiler, step);
	}
	step->arguments[0] = compile(compiler, expression);
	if (step->arguments[0]->kind != STEP_CONSTANT)
		return append(compiler, step);
	memcpy(&step->vector, &step->arguments[0]->vector, offsetof(Vector, decimals));
	vector_decode(&step->vector, step->length, VECTOR_ROWS);
	return step;
}

static const Step *
compile(Compiler *compiler, Expr *labeled)
{
	Expr *expression = without_relabeling(labeled);
	const Step *found = find_step(compiler, expression, false);
	List *arguments;
	Oid function = called_function(expression, &arguments);
	Step *step;

	check_stack_depth();
	if (found != NULL)
		return found;
	if (IsA(expression, Var))
		return masked(compiler, column_step(compiler->feed, (Var *) expression));
	if (IsA(expression, Const))
		return masked(compiler, constant_step((Const *) expression));
	if (compiler->feed->pages == NULL)
		return compile_for_postgres(compiler, expression);
	if (function != F_FLOAT8_NUMERIC)
		return is_light_call(expression, function, arguments)
				   ? compile_call(compiler, expression, function, arguments)
				   : compile_for_postgres(compiler, expression);
	require_execute(function, GetUserId(), OBJECT_FUNCTION);
	step = new_step(STEP_TO_DOUBLE, expression, compiler->filter);
	step->arguments[0] = compile_decimals(compiler, linitial(arguments));
	return append(compiler, step);
}

/* A mutator that replaces each of the child's columns by what the child would compute for it. */
static Node *
over_the_table(Node *node, void *target_list)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, target_list, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, over_the_table, target_list);
}

static Expr *
as_read(const Feed *feed, Expr *expression)
{
	if (feed->pages == NULL)
		return expression;
	return (Expr *) over_the_table((Node *) expression, feed->child->plan->targetlist);
}

static Compiler
begin_compiling(Feed *feed, Expr *filter)
{
	Compiler compiler = {.feed = feed, .steps = &feed->steps};

	if (filter != NULL)
		compiler.filter = compile(&compiler, as_read(feed, filter));
	return compiler;
}

const Vector *
feed_add(Feed *feed, Expr *expression, Expr *filter)
{
	Compiler compiler = begin_compiling(feed, filter);

	return &compile(&compiler, as_read(feed, expression))->vector;
}

const Vector *
feed_add_decimals(Feed *feed, Expr *expression, Expr *filter)
{
	Compiler compiler = begin_compiling(feed, filter);

	return &compile_decimals(&compiler, as_read(feed, expression))->vector;
}

/*
 * Each clause is the filter of the next, so it sees only the rows that have passed all before it.
 * Row security relies on that order.
 */
void
compile_scan_filter(Feed *feed)
{
	Compiler compiler = {.feed = feed, .steps = &feed->filter_steps};
	ListCell *cell;

	foreach(cell, feed->child->plan->qual)
		compiler.filter = compile(&compiler, lfirst(cell));
	feed->filter = compiler.filter;
	feed->filter_columns = feed->column_count;
}

/* A tree walker that finds what a vector of columns cannot give, or what needs its own plan node.
 */
static bool
needs_scan_node(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	return IsA(node, SubPlan) || IsA(node, CurrentOfExpr) ||
		   expression_tree_walker(node, needs_scan_node, context);
}

/* Whether a key, an argument or a column may make a long value of its own for each row. */
static bool
may_make_long_values(Node *node)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, TargetEntry))
		return may_make_long_values((Node *) ((TargetEntry *) node)->expr);
	if (!IsA(node, List))
	{
		node = (Node *) without_relabeling((Expr *) node);
		return !IsA(node, Var) && !IsA(node, Const) && exprType(node) != NUMERICOID &&
			   get_typlen(exprType(node)) < 0;
	}
	foreach(cell, (List *) node)
		if (may_make_long_values(lfirst(cell)))
			return true;
	return false;
}

bool
feed_can_read_pages(const CustomScan *plan)
{
	Plan *child = plan->scan.plan.lefttree;
	Node *outputs = (Node *) list_make2(child->targetlist, plan->custom_exprs);
	Node *all = (Node *) list_make2(outputs, child->qual);

	return IsA(child, SeqScan) && !needs_scan_node(all, NULL) && !may_make_long_values(outputs) &&
		   !contain_volatile_functions(all);
}
