#include "cachepipe/checkout/revision.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/checkout/git.h"
#include "checkout/ci.h"

#define LONGEST_SLUG 32
#define TOKEN_DIGEST_SIZE 6

struct inquiry {
	struct revision *revision;
	const char *directory;
	struct cancel *cancel;
	struct error git_failure; /* The latest. */
};

/*
 * `kind` is empty for a real branch, and otherwise has a space in it, which no branch's name can. A token is
 * a slug without '_', then '_' and a digest of fixed length, so one cannot be the start of another. Stored
 * keys depend on this definition.
 */
static bool name_branch(struct branch *branch, const char *kind, const char *name, struct error *error)
{
	uint8_t digest[DIGEST_SIZE];
	size_t length = 0;

	branch->name = text_printf("%s%s", kind, name);
	if (!branch->name)
		return fail_memory(error);
	if (!digest_of(branch->name, strlen(branch->name), digest, error))
		return false;
	for (; length < LONGEST_SLUG && branch->name[length]; length++) {
		unsigned char letter = (unsigned char)branch->name[length];

		branch->token[length] = (char)(isalnum(letter) ? letter : '-');
	}
	branch->token[length] = '_';
	digest_hex(digest, TOKEN_DIGEST_SIZE, branch->token + length + 1);
	return true;
}

/* A new string, or NULL if git has no answer. */
static char *ask(struct inquiry *inquiry, const char *question)
{
	return git_ask(inquiry->directory, question, inquiry->cancel, &inquiry->git_failure);
}

/* Buildkite, for one, may say "HEAD". */
static bool is_commit(const char *text)
{
	return text && !text[strspn(text, "0123456789abcdefABCDEF")];
}

static bool find_commit(struct inquiry *inquiry, const struct ci *ci, struct error *error)
{
	if (is_commit(ci->commit))
		return (inquiry->revision->commit = strdup(ci->commit)) || fail_memory(error);
	inquiry->revision->commit = ask(inquiry, "rev-parse --verify HEAD");
	return true;
}

static bool find_branch(struct inquiry *inquiry, const struct ci *ci, struct error *error)
{
	struct branch *branch = &inquiry->revision->branch;

	if (ci->pull_request)
		return name_branch(branch, "pull request ", ci->pull_request, error);
	if (ci->tag)
		return name_branch(branch, "tag ", ci->tag, error);
	if (ci->branch)
		return name_branch(branch, "", ci->branch, error);

	char *name = ask(inquiry, "branch --show-current");
	bool ok = !name || name_branch(branch, *name ? "" : "detached HEAD", name, error);

	free(name);
	return ok;
}

static bool find_default(struct inquiry *inquiry, const struct ci *ci, struct error *error)
{
	static const char remote[] = "refs/remotes/origin/";
	struct branch *branch = &inquiry->revision->default_branch;

	if (ci->default_branch)
		return name_branch(branch, "", ci->default_branch, error);

	char *ref = ask(inquiry, "symbolic-ref --quiet refs/remotes/origin/HEAD");
	bool ok = true;

	if (ref && text_starts_with(ref, remote))
		ok = name_branch(branch, "", ref + strlen(remote), error);
	free(ref);
	return ok;
}

static bool add_base(struct revision *revision, const char *name, struct error *error)
{
	return name_branch(&revision->bases[revision->base_count++], "", name, error);
}

static bool has_ref(struct inquiry *inquiry, const char *question)
{
	char *ref = ask(inquiry, question);
	bool found = ref && *ref;

	free(ref);
	return found;
}

static bool find_bases(struct inquiry *inquiry, const struct ci *ci, struct error *error)
{
	struct revision *revision = inquiry->revision;
	const char *named = ci->target ? ci->target : revision->default_branch.name;

	if (named)
		return add_base(revision, named, error);

	bool only_master = has_ref(inquiry, "for-each-ref refs/heads/master refs/remotes/*/master") &&
			   !has_ref(inquiry, "for-each-ref refs/heads/main refs/remotes/*/main");

	return add_base(revision, only_master ? "master" : "main", error) &&
	       add_base(revision, only_master ? "main" : "master", error);
}

static bool inquire(struct inquiry *inquiry, const struct ci *ci, struct error *error)
{
	struct revision *revision = inquiry->revision;

	revision->ci = ci->service;
	if (ci->job && !(revision->job = strdup(ci->job)))
		return fail_memory(error);
	if (!find_commit(inquiry, ci, error) || !find_branch(inquiry, ci, error))
		return false;

	bool lacks_some = !revision->commit || !revision->branch.name;

	if (lacks_some && !(revision->git_failure = strdup(inquiry->git_failure.message)))
		return fail_memory(error);
	return find_default(inquiry, ci, error) && find_bases(inquiry, ci, error);
}

bool revision_find(struct revision *revision, const char *directory, struct cancel *cancel,
		   struct error *error)
{
	struct inquiry inquiry = { .revision = revision, .directory = directory, .cancel = cancel };
	struct ci ci;

	*revision = (struct revision){ 0 };
	ci_read(&ci);

	bool ok = inquire(&inquiry, &ci, error);

	ci_close(&ci);
	return ok && cancel_check(cancel, error);
}

void revision_free(struct revision *revision)
{
	free(revision->job);
	free(revision->commit);
	free(revision->branch.name);
	free(revision->default_branch.name);
	for (size_t i = 0; i < revision->base_count; i++)
		free(revision->bases[i].name);
	free(revision->git_failure);
	*revision = (struct revision){ 0 };
}
