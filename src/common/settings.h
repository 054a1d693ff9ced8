/*
 * The values of the settings that concern all pools.
 */
#ifndef PMACCEL_SETTINGS_H
#define PMACCEL_SETTINGS_H

extern char *setting_pool_directory;
extern bool setting_always_flush;
extern int setting_clean_after;
extern int setting_scrub_interval;

extern void settings_init(void);

/* Whether the current user may read the settings that name files. */
extern bool may_see_paths(void);

#endif
