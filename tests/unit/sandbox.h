/* For tests that read files and variables. Check gives each test a process of its own. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit.h"

#define assert_contains(text, part) ck_assert_msg(strstr(text, part), "expected '%s' in: %s", part, text)
#define assert_lacks(text, part) ck_assert_msg(!strstr(text, part), "did not expect '%s' in: %s", part, text)

static char sandbox[] = "/tmp/cachepipe-unit.XXXXXX";

static inline int sandbox_remove_entry(const char *path, const struct stat *status, int kind,
				       struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static inline void sandbox_remove(void)
{
	nftw(sandbox, sandbox_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Moves into a new directory, which is also $HOME, and drops every other variable. */
static inline void sandbox_enter(void)
{
	ck_assert(mkdtemp(sandbox) && chdir(sandbox) == 0 && atexit(sandbox_remove) == 0);
	clearenv();
	setenv("HOME", sandbox, 1);
	setenv("PATH", "/usr/bin:/bin", 1);
	setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
	setenv("CACHEPIPE_NO_METADATA", "true", 1);
}

/* Writes a file, and makes the directories above it. */
static inline void sandbox_put(const char *path, const char *text)
{
	char parent[1024];

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdir(parent, 0755);
	}

	FILE *file = fopen(path, "we");

	ck_assert_msg(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}
