/*
 * Runs work that evaluates a live view's expressions, and catches their errors.  An ordinary view's
 * query fails only its readers, so a live view's must fail no writer, and must not stop the folder.
 */
#ifndef PMACCEL_LIVE_TRIAL_H
#define PMACCEL_LIVE_TRIAL_H

/*
 * Returns NULL if the work succeeds, and otherwise its error, in the current memory context.  An
 * error that the expressions are not to blame for, such as a cancel or a full disk, is raised.
 *
 * The work runs in a subtransaction, so parallel mode must be off.  It should write no row: each
 * subtransaction that does so takes a transaction ID.
 */
extern ErrorData *trial_run(void (*work)(void *context), void *context);

#endif
