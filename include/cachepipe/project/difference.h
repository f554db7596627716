/*
 * Saying how two keys of --auto differ. A key holds only digests, so a cache also carries the *facts* that
 * went into its key: each file, tool and variable by name. cachepipe-format(5) has their form.
 */
#pragma once

#include "cachepipe/base/buffer.h"

/* Greater for keys that are further apart: an earlier part weighs more than all after it. 0 if equal. */
unsigned difference_distance(const char *key, const char *other_key);

/* Whether the keys differ in a part that only their facts can explain. */
bool difference_needs_facts(const char *key, const char *other_key);

/*
 * Appends what differs, as in "package-lock.json, the commit". `other_facts` is empty if they are not known,
 * and need not be well formed.
 */
void difference_describe(const char *key, const char *facts, const char *other_key, const char *other_facts,
			 struct buffer *text);
