#include "checkout/ci.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/text/textfile.h"

#define LARGEST_EVENT (32 * MIB)

/* Services set what does not apply to nothing. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second)
{
	return first ? first : second;
}

/* What follows `prefix`; NULL if `text` is NULL or starts otherwise. */
static const char *after(const char *text, const char *prefix)
{
	return text && text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

static const char *keep(struct ci *ci, const char *text, size_t length)
{
	snprintf(ci->text, sizeof(ci->text), "%.*s", (int)length, text);
	return ci->text;
}

static json_t *load_github_event(void)
{
	const char *path = variable("GITHUB_EVENT_PATH");
	struct buffer text = { 0 };
	json_t *event = NULL;

	/* A container may not have the file, and then git is asked instead. */
	if (path && textfile_read(path, LARGEST_EVENT, &text))
		event = json_loads(buffer_text(&text), JSON_ALLOW_NUL, NULL);
	buffer_free(&text);
	return event;
}

static json_t *event_field(const struct ci *ci, const char *object, const char *field)
{
	return json_object_get(json_object_get(ci->event, object), field);
}

/*
 * In a pull_request_target job GITHUB_REF is a branch of the base repository, and only the event has the
 * number.
 */
static const char *github_pull_request(struct ci *ci)
{
	const char *in_ref = after(variable("GITHUB_REF"), "refs/pull/");
	json_int_t in_event = json_integer_value(event_field(ci, "pull_request", "number"));

	if (in_ref)
		return keep(ci, in_ref, strcspn(in_ref, "/"));
	if (in_event <= 0)
		return variable("GITHUB_HEAD_REF");
	snprintf(ci->text, sizeof(ci->text), "%" JSON_INTEGER_FORMAT, in_event);
	return ci->text;
}

static void read_github(struct ci *ci)
{
	ci->event = load_github_event();

	const char *queue_target = json_string_value(event_field(ci, "merge_group", "base_ref"));
	const char *ref = variable("GITHUB_REF");

	ci->job = variable("GITHUB_JOB");
	ci->commit = variable("GITHUB_SHA");
	ci->pull_request = github_pull_request(ci);
	ci->tag = after(ref, "refs/tags/");
	ci->branch = ref ? after(ref, "refs/heads/") : variable("GITHUB_REF_NAME");
	ci->target = either(variable("GITHUB_BASE_REF"), after(queue_target, "refs/heads/"));
	ci->default_branch = json_string_value(event_field(ci, "repository", "default_branch"));
}

static void read_gitlab(struct ci *ci)
{
	ci->job = variable("CI_JOB_NAME");
	ci->commit = variable("CI_COMMIT_SHA");
	ci->pull_request = either(variable("CI_MERGE_REQUEST_IID"), variable("CI_EXTERNAL_PULL_REQUEST_IID"));
	ci->tag = variable("CI_COMMIT_TAG");
	ci->branch = either(variable("CI_COMMIT_BRANCH"), variable("CI_COMMIT_REF_NAME"));
	ci->target = either(variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
			    variable("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"));
	ci->default_branch = variable("CI_DEFAULT_BRANCH");
}

static void read_buildkite(struct ci *ci)
{
	const char *number = variable("BUILDKITE_PULL_REQUEST");

	ci->job = either(variable("BUILDKITE_STEP_KEY"), variable("BUILDKITE_LABEL"));
	ci->commit = variable("BUILDKITE_COMMIT");
	ci->pull_request = number && strcmp(number, "false") != 0 ? number : NULL;
	ci->tag = variable("BUILDKITE_TAG");
	ci->branch = variable("BUILDKITE_BRANCH");
	ci->target = variable("BUILDKITE_PULL_REQUEST_BASE_BRANCH");
	ci->default_branch = variable("BUILDKITE_PIPELINE_DEFAULT_BRANCH");
}

/* No variable names a pull request's target, or the default branch. Only a fork's has CIRCLE_PR_NUMBER. */
static void read_circleci(struct ci *ci)
{
	const char *url = variable("CIRCLE_PULL_REQUEST");
	const char *slash = url ? strrchr(url, '/') : NULL;

	ci->job = variable("CIRCLE_JOB");
	ci->commit = variable("CIRCLE_SHA1");
	ci->pull_request = either(variable("CIRCLE_PR_NUMBER"), slash && slash[1] ? slash + 1 : url);
	ci->tag = variable("CIRCLE_TAG");
	ci->branch = variable("CIRCLE_BRANCH");
}

/*
 * A multibranch project sets BRANCH_NAME, and ends JOB_NAME with the branch. Others have the Git plugin's
 * names.
 */
static void read_jenkins(struct ci *ci)
{
	const char *multibranch = variable("BRANCH_NAME"), *job = variable("JOB_NAME");
	const char *slash = multibranch && job ? strrchr(job, '/') : NULL;
	const char *remote = variable("GIT_BRANCH");

	remote = either(after(remote, "refs/remotes/"), either(after(remote, "refs/heads/"), remote));
	ci->job = slash ? keep(ci, job, (size_t)(slash - job)) : job;
	ci->commit = variable("GIT_COMMIT");
	ci->pull_request = either(variable("CHANGE_ID"), variable("ghprbPullId"));
	ci->tag = variable("TAG_NAME");
	ci->branch = either(multibranch, either(after(remote, "origin/"), remote));
	ci->target = either(variable("CHANGE_TARGET"), variable("ghprbTargetBranch"));
	ci->default_branch = after(variable("BRANCH_IS_PRIMARY"), "true") ? multibranch : NULL;
}

static const struct service {
	const char *name;

	/* Variables, either of which gives it away. A container may be passed only some. */
	const char *signs[2];
	void (*read)(struct ci *ci);
} services[] = {
	{ "GitHub Actions", { "GITHUB_ACTIONS", "GITHUB_REF" }, read_github },
	{ "GitLab CI", { "GITLAB_CI", "CI_COMMIT_REF_NAME" }, read_gitlab },
	{ "Buildkite", { "BUILDKITE", "BUILDKITE_BRANCH" }, read_buildkite },
	{ "CircleCI", { "CIRCLECI", "CIRCLE_BRANCH" }, read_circleci },
	{ "Jenkins", { "JENKINS_URL", "JENKINS_HOME" }, read_jenkins },
};

void ci_read(struct ci *ci)
{
	*ci = (struct ci){ 0 };
	for (size_t sign = 0; sign < COUNT_OF(services[0].signs); sign++) {
		for (size_t i = 0; i < COUNT_OF(services); i++) {
			if (variable(services[i].signs[sign])) {
				ci->service = services[i].name;
				services[i].read(ci);
				return;
			}
		}
	}
}

void ci_close(struct ci *ci)
{
	json_decref(ci->event);
}
