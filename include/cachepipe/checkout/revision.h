/* Which branch and commit this job builds: from the CI's variables, and where they are silent from git. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

#define BRANCH_TOKEN_SIZE 64

/* A line of work whose caches belong together: a branch, a pull request, a tag or a detached HEAD. */
struct branch {
	char *name; /* For people: "main", "pull request 12". NULL if it is not known. */

	/* For keys: "main_3f2a...". Only letters, digits, '-' and '_', and never the start of another's. */
	char token[BRANCH_TOKEN_SIZE];
};

struct revision {
	const char *ci; /* "GitHub Actions" and so on; NULL where none is recognised. */
	char *job;      /* The CI's name for this job, which is the same on every branch; or NULL. */
	char *commit;   /* In hexadecimal; or NULL. */
	struct branch branch;
	struct branch default_branch;

	/*
	 * Where to look after `branch`: a pull request's target, else the default branch, else "main" and
	 * "master", the likelier first. There is at least one, and it may be `branch` itself.
	 */
	struct branch bases[2];
	size_t base_count;

	char *git_failure; /* Why git could not name the branch or the commit; NULL unless one is missing. */
};

/* Fails only if cancelled or out of memory. Free it whatever the result. */
bool revision_find(struct revision *revision, const char *directory, struct cancel *cancel,
		   struct error *error);
void revision_free(struct revision *revision);
