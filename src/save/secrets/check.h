/*
 * The search for the agent's secrets in a save, and the units that are withheld for holding one.
 *
 * Files are searched as they are read, before any of their bytes goes further. A file that is a unit by
 * itself is simply left out. Otherwise other parts of its unit may be on their way to the store already, so
 * the attempt is *abandoned*: it reads the rest of the tree for more secrets, uploads nothing more, and the
 * save starts again without the units that it found.
 */
#pragma once

#include "cachepipe/fs/read/read.h"
#include "cachepipe/job/scope.h"

struct secret_check;

/* NULL if the agent has no secrets. Only the functions that say so take NULL. */
struct secret_check *secret_check_new(const struct job *job, const struct scope *scope);

/* NULL is fine. */
void secret_check_free(struct secret_check *check);

/* Any thread may call these during an attempt. */

/* What a message calls the secret that the data holds, or NULL if it holds none. */
const char *secret_check_search(const struct secret_check *check, const void *data, size_t size);

/* How far a secret may reach past the end of some data in which it begins. */
size_t secret_check_overlap(const struct secret_check *check);

/*
 * Withholds the unit of a node that holds `secret`, with a warning. True if it is enough to leave the node
 * out; otherwise the attempt has been abandoned. `is_whole` says that no piece of the file has gone before.
 */
bool secret_check_withhold(struct secret_check *check, const struct node *node, bool is_whole,
			   const char *secret);

/* Withholds the unit of a hard link, if it shares a file that holds a secret. Call it in the tree's order. */
void secret_check_follow_link(struct secret_check *check, const struct node *node);

/* Withholds the whole cache, because `what` holds `secret`, and abandons the attempt. */
void secret_check_withhold_all(struct secret_check *check, const char *what, const char *secret);

/* NULL is fine, and has abandoned nothing. */
bool secret_check_has_abandoned(const struct secret_check *check);

/* Whether an earlier attempt has withheld this unit. NULL is fine. */
bool secret_check_excludes(const struct secret_check *check, const struct unit *unit);

/* These are for the save's own thread, between attempts. */

/* Lets the next attempt exclude all that has been withheld. False if that is the whole cache. */
bool secret_check_start_again(struct secret_check *check);

/* How many units have been withheld. NULL is fine. */
size_t secret_check_count(const struct secret_check *check);

/* How an abandoned attempt ends. Always false. */
bool secret_check_fail(struct error *error);
