/* One profile of the AWS config and credentials files. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/error.h"

enum profile_file {
	PROFILE_CREDENTIALS, /* Its sections read [NAME]. Where both files have a setting, this one wins. */
	PROFILE_CONFIG,      /* Its sections read [default], [profile NAME] or [services NAME]. */
	PROFILE_FILES,
};

/* Starts zeroed but for `name`. */
struct profile {
	const char *name;
	bool exists; /* Some file has a section for it. */

	struct profile_setting *items;
	size_t count;
	size_t capacity;
};

/*
 * Takes what concerns the profile from the text of a file, which has a NUL after `size` bytes and is cut up
 * in the process. An error gives `path` and the line's number, but never the line, which may hold a secret.
 */
bool profile_parse(struct profile *profile, enum profile_file file, const char *path, char *text, size_t size,
		   struct error *error);

/*
 * The value of a setting such as "region", or NULL if it is missing or empty. One that is nested, in the
 * profile or in the services section that the profile names, goes by a name such as "s3.endpoint_url".
 */
const char *profile_get(const struct profile *profile, const char *name);

/* Looks in one file only, for settings that only make sense together. */
const char *profile_get_from(const struct profile *profile, enum profile_file file, const char *name);

void profile_free(struct profile *profile);
