/*
 * Marks of use. No store can renew an object's time without its being written again, so a key's last use is
 * the time of a tiny object in `store_marks`. That is named by the first 32 hexadecimal digits of the key's
 * SHA-256.
 */
#pragma once

#include "cachepipe/store/store.h"

#define MARK_NAME_LENGTH 32

struct mark_name {
	char text[MARK_NAME_LENGTH + 1];
};

bool marks_name_of(const char *key, struct mark_name *name, struct error *error);

/*
 * Marks `key` as used now, unless its mark is under a day old or the store cannot be pruned. It waits for a
 * few seconds at most, and does not retry what fails.
 */
bool marks_renew(struct store *store, const char *key, struct cancel *cancel, struct error *error);
