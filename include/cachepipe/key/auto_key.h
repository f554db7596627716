/*
 * Reading a key that --auto has made, as found in a store. Such a key has eight to ten parts, which are
 * joined by dots and hold none:
 *
 *	NAME.SYSTEM.TOOLS.PATHS.VARIANT.PERIOD.BRANCH.FILES[.COMMIT]
 *	NAME.SYSTEM.TOOLS.PATHS.any.PERIOD.BRANCH.VARIANT.FILES.COMMIT
 */
#pragma once

/* Returns the cache's name as a new string, or NULL if --auto did not make the key. */
char *auto_key_name(const char *key);

/*
 * Returns the key's *series* as a new string: its name, system, variant and branch. The keys of one series
 * follow each other in time, so that a newer one supersedes an older. Any other key is a series of its own.
 */
char *auto_key_series(const char *key);
