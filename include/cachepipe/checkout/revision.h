/* Which job this is, and which branch and commit it builds, according to git and the CI's variables. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

#define BRANCH_TOKEN_SIZE 64

/* A line of work whose caches belong together: a branch, a pull request, a tag or a detached HEAD. */
struct branch {
	char *name; /* For people: "main", "pull request 12". NULL if the branch is not known. */

	/* For keys: "main_3f2a...". A token has letters, digits, '-' and '_', and never starts another. */
	char token[BRANCH_TOKEN_SIZE];
};

struct revision {
	const char *ci; /* "GitHub Actions" and so on; NULL where no service is recognised. */

	/*
	 * The job's name, after its workflow's where the CI has those: "test.yml/build". The name is the same
	 * on every branch. NULL if the CI gives none.
	 */
	char *job;

	/*
	 * Text that all steps of this run of the job share, and that differs for any other job, leg of a
	 * matrix, run or retry. NULL if the CI's variables do not tell runs apart.
	 */
	char *job_id;

	/*
	 * The commit that is checked out, in hexadecimal; or NULL. Only where git cannot name it is the CI
	 * believed, although the job may have fetched another. `commit_is_assumed` is then true.
	 */
	char *commit;
	bool commit_is_assumed;

	struct branch branch;
	struct branch default_branch;

	/*
	 * Where to look after `branch`: the branch that a pull request or a merge queue leads into, or that a
	 * tag is on; else the default branch; else "main" and "master", the likelier first. There is at least
	 * one base, and it may be `branch` itself.
	 */
	struct branch bases[2];
	size_t base_count;

	/* The job builds a merge queue or a tag. No later job would look for its caches. */
	bool saves_nothing;

	char *git_failure; /* Why git could not name the branch or the commit; NULL unless one is missing. */
};

/* Trouble with git is no failure, and leaves fields NULL. Free the revision whatever the result. */
bool revision_find(struct revision *revision, const char *directory, struct cancel *cancel,
		   struct error *error);
void revision_free(struct revision *revision);
