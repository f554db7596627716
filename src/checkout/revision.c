/*
 * Each CI service has a reader that puts its variables into one form, `struct ci`. The revision is made from
 * that, and git is asked for the commit and for whatever the service does not say.
 */
#include "cachepipe/checkout/revision.h"

#include <ctype.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/checkout/git.h"

#define LARGEST_EVENT (32 * MIB)
#define LONGEST_SLUG 32
#define TOKEN_DIGEST_SIZE 6
#define GITHUB_QUEUE "gh-readonly-queue/"

/* What a CI service says about the job. Whatever it does not say is NULL. */
struct ci {
	const char *service;
	const char *workflow;
	const char *job;
	const char *run[4]; /* Together these name this run of the job. The first is indispensable. */
	const char *commit;
	const char *
		pull_request; /* Its number. A pull request counts before a tag, and a tag before a branch. */
	const char *tag;
	const char *tag_branch; /* The branch whose head was tagged. */
	const char *branch;
	const char *target; /* The branch that a pull request or a merge queue leads into. */
	const char *default_branch;
	bool is_merge_queue;

	json_t *event; /* These hold the strings that are not in the environment. */
	struct strings copies;
};

/* Services leave a variable empty where it does not apply, so an empty one counts as unset. */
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

/* A copy of the first `length` bytes of `text`, which lasts as long as `ci`. */
static const char *keep(struct ci *ci, const char *text, size_t length)
{
	strings_addf(&ci->copies, "%.*s", (int)length, text);
	return ci->copies.items[ci->copies.count - 1];
}

static bool variable_is(const char *name, const char *value)
{
	return strcmp(either(variable(name), ""), value) == 0;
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

	char number[32];

	return keep(ci, number, (size_t)snprintf(number, sizeof(number), "%" JSON_INTEGER_FORMAT, in_event));
}

/* The workflow's file names it best, since two workflows may have one title, and a title may be edited. */
static const char *github_workflow(struct ci *ci)
{
	static const char directory[] = "/.github/workflows/";
	const char *file = after(strstr(either(variable("GITHUB_WORKFLOW_REF"), ""), directory), directory);

	return file ? keep(ci, file, strcspn(file, "@")) : variable("GITHUB_WORKFLOW");
}

/*
 * No variable tells the legs of a matrix apart, and one runner may take them in turn. But the runner empties
 * RUNNER_TEMP between jobs, so a file in there is as old as the first step of this job that asked for it.
 */
static const char *github_leg(struct ci *ci)
{
	const char *temp = variable("RUNNER_TEMP");
	int directory = temp ? open(temp, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	struct stat status;
	char made[64];

	if (directory < 0)
		return variable("RUNNER_TRACKING_ID");

	/* Creating the file fails in every step but the first. */
	(void)mknodat(directory, "cachepipe-job", S_IFREG | 0444, 0);

	bool exists = fstatat(directory, "cachepipe-job", &status, AT_SYMLINK_NOFOLLOW) == 0;

	close(directory);
	if (!exists)
		return variable("RUNNER_TRACKING_ID");
	snprintf(made, sizeof(made), "%lld.%09ld", (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	return keep(ci, made, strlen(made));
}

static void read_github(struct ci *ci)
{
	ci->event = load_github_event();

	const char *queue_target = json_string_value(event_field(ci, "merge_group", "base_ref"));
	const char *ref = variable("GITHUB_REF");

	ci->workflow = github_workflow(ci);
	ci->job = variable("GITHUB_JOB");
	ci->run[0] = variable("GITHUB_RUN_ID");
	ci->run[1] = variable("GITHUB_RUN_ATTEMPT");
	ci->run[2] = variable("RUNNER_NAME");
	ci->run[3] = ci->run[0] ? github_leg(ci) : NULL;
	ci->commit = variable("GITHUB_SHA");
	ci->pull_request = github_pull_request(ci);
	ci->tag = after(ref, "refs/tags/");
	ci->tag_branch = after(json_string_value(json_object_get(ci->event, "base_ref")), "refs/heads/");
	ci->branch = ref ? after(ref, "refs/heads/") : variable("GITHUB_REF_NAME");
	ci->target = either(variable("GITHUB_BASE_REF"), after(queue_target, "refs/heads/"));
	ci->default_branch = json_string_value(event_field(ci, "repository", "default_branch"));
	ci->is_merge_queue = variable_is("GITHUB_EVENT_NAME", "merge_group");
}

/* A project has one pipeline. CI_PIPELINE_NAME is only a title, which may differ with each commit. */
static void read_gitlab(struct ci *ci)
{
	ci->job = variable("CI_JOB_NAME");
	ci->run[0] = variable("CI_JOB_ID");
	ci->run[1] = variable("CI_SERVER_HOST");
	ci->commit = variable("CI_COMMIT_SHA");
	ci->pull_request = either(variable("CI_MERGE_REQUEST_IID"), variable("CI_EXTERNAL_PULL_REQUEST_IID"));
	ci->tag = variable("CI_COMMIT_TAG");
	ci->branch = either(variable("CI_COMMIT_BRANCH"), variable("CI_COMMIT_REF_NAME"));
	ci->target = either(variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
			    variable("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"));
	ci->default_branch = variable("CI_DEFAULT_BRANCH");
	ci->is_merge_queue = variable_is("CI_MERGE_REQUEST_EVENT_TYPE", "merge_train");
}

static void read_buildkite(struct ci *ci)
{
	const char *number = variable("BUILDKITE_PULL_REQUEST");
	const char *queue_target = variable("BUILDKITE_MERGE_QUEUE_BASE_BRANCH");

	ci->workflow = variable("BUILDKITE_PIPELINE_SLUG");
	ci->job = either(variable("BUILDKITE_STEP_KEY"), variable("BUILDKITE_LABEL"));
	ci->run[0] = variable("BUILDKITE_JOB_ID");
	ci->commit = variable("BUILDKITE_COMMIT");
	ci->pull_request = number && strcmp(number, "false") != 0 ? number : NULL;
	ci->tag = variable("BUILDKITE_TAG");
	ci->branch = variable("BUILDKITE_BRANCH");
	ci->target = either(variable("BUILDKITE_PULL_REQUEST_BASE_BRANCH"), queue_target);
	ci->default_branch = variable("BUILDKITE_PIPELINE_DEFAULT_BRANCH");
	ci->is_merge_queue = queue_target != NULL;
}

/*
 * No variable names the workflow, a pull request's target or the default branch. CIRCLE_PR_NUMBER is set only
 * for a pull request from a fork.
 */
static void read_circleci(struct ci *ci)
{
	const char *url = variable("CIRCLE_PULL_REQUEST");
	const char *slash = url ? strrchr(url, '/') : NULL;

	ci->job = variable("CIRCLE_JOB");
	ci->run[0] = either(variable("CIRCLE_WORKFLOW_JOB_ID"), variable("CIRCLE_BUILD_NUM"));
	ci->run[1] = variable("CIRCLE_NODE_INDEX");
	ci->commit = variable("CIRCLE_SHA1");
	ci->pull_request = either(variable("CIRCLE_PR_NUMBER"), slash && slash[1] ? slash + 1 : url);
	ci->tag = variable("CIRCLE_TAG");
	ci->branch = variable("CIRCLE_BRANCH");
}

/*
 * A multibranch project sets BRANCH_NAME, and ends JOB_NAME with the branch. Other projects have the Git
 * plugin's variables. JOB_NAME names the whole pipeline, whose stages are taken for the steps of one job.
 */
static void read_jenkins(struct ci *ci)
{
	const char *multibranch = variable("BRANCH_NAME"), *job = variable("JOB_NAME");
	const char *slash = multibranch && job ? strrchr(job, '/') : NULL;
	const char *remote = variable("GIT_BRANCH");

	remote = either(after(remote, "refs/remotes/"), either(after(remote, "refs/heads/"), remote));
	ci->job = slash ? keep(ci, job, (size_t)(slash - job)) : job;
	ci->run[0] = either(variable("BUILD_NUMBER"), variable("BUILD_TAG"));
	ci->run[1] = job;
	ci->run[2] = variable("NODE_NAME");
	ci->run[3] = variable("WORKSPACE");
	ci->commit = variable("GIT_COMMIT");
	ci->pull_request = either(variable("CHANGE_ID"), variable("ghprbPullId"));
	ci->tag = variable("TAG_NAME");
	ci->branch = either(multibranch, either(after(remote, "origin/"), remote));
	ci->target = either(variable("CHANGE_TARGET"), variable("ghprbTargetBranch"));
	ci->default_branch = after(variable("BRANCH_IS_PRIMARY"), "true") ? multibranch : NULL;
}

static const struct service {
	const char *name;

	/* Either variable shows that the service runs this job. A container may be passed only some. */
	const char *signs[2];
	void (*read)(struct ci *ci);
} services[] = {
	{ "GitHub Actions", { "GITHUB_ACTIONS", "GITHUB_REF" }, read_github },
	{ "GitLab CI", { "GITLAB_CI", "CI_COMMIT_REF_NAME" }, read_gitlab },
	{ "Buildkite", { "BUILDKITE", "BUILDKITE_BRANCH" }, read_buildkite },
	{ "CircleCI", { "CIRCLECI", "CIRCLE_BRANCH" }, read_circleci },
	{ "Jenkins", { "JENKINS_URL", "JENKINS_HOME" }, read_jenkins },
};

static const struct service *find_service(void)
{
	for (size_t sign = 0; sign < COUNT_OF(services[0].signs); sign++)
		for (size_t i = 0; i < COUNT_OF(services); i++)
			if (variable(services[i].signs[sign]))
				return &services[i];
	return NULL;
}

/*
 * A merge queue pushes short-lived branches, which any CI may build as it would others. GitHub's are called
 * gh-readonly-queue/TARGET/pr-NUMBER-COMMIT.
 */
static void recognise_queue_branch(struct ci *ci)
{
	const char *queued = after(ci->branch, GITHUB_QUEUE);
	const char *last_slash = queued ? strrchr(queued, '/') : NULL;

	if (last_slash && !ci->target)
		ci->target = keep(ci, queued, (size_t)(last_slash - queued));
	if (queued || after(ci->branch, "mergify/merge-queue/") || after(ci->branch, "trunk-merge/"))
		ci->is_merge_queue = true;
}

static void read_ci(struct ci *ci)
{
	const struct service *service = find_service();

	if (!service)
		return;
	ci->service = service->name;
	service->read(ci);
	recognise_queue_branch(ci);
}

/* A revision in the making, and what is needed to ask git about it. */
struct inquiry {
	struct revision *revision;
	const char *directory;
	struct cancel *cancel;
	struct error git_failure; /* Why the latest question had no answer. */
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

/* Returns git's answer as a new string, or NULL if it has none. */
static char *ask(struct inquiry *inquiry, const char *question)
{
	return git_ask(inquiry->directory, question, inquiry->cancel, &inquiry->git_failure);
}

static void name_job(struct revision *revision, const struct ci *ci)
{
	if (ci->job)
		revision->job =
			ci->workflow ? text_printf("%s/%s", ci->workflow, ci->job) : text_copy(ci->job);
	if (ci->run[0])
		revision->job_id =
			text_printf("%s|%s|%s|%s|%s|%s", ci->service, either(revision->job, ""), ci->run[0],
				    either(ci->run[1], ""), either(ci->run[2], ""), either(ci->run[3], ""));
}

static void find_commit(struct inquiry *inquiry, const struct ci *ci)
{
	struct revision *revision = inquiry->revision;

	/* Buildkite, for one, may say "HEAD". */
	bool ci_names_one = ci->commit && !ci->commit[strspn(ci->commit, "0123456789abcdefABCDEF")];

	revision->commit = ask(inquiry, "rev-parse --verify HEAD");
	revision->commit_is_assumed = !revision->commit && ci_names_one;
	if (revision->commit_is_assumed)
		revision->commit = text_copy(ci->commit);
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

	AUTO_FREE char *name = ask(inquiry, "branch --show-current");

	return !name || name_branch(branch, *name ? "" : "detached HEAD", name, error);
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
	AUTO_FREE char *ref = ask(inquiry, question);

	return ref && *ref;
}

static bool find_bases(struct inquiry *inquiry, const struct ci *ci, struct error *error)
{
	struct revision *revision = inquiry->revision;
	const char *named = ci->target ? ci->target : revision->default_branch.name;

	/* A tag on a release branch is nearest to that branch, whose caches GitHub does not let it read. */
	if (ci->tag && ci->tag_branch && named && strcmp(ci->tag_branch, named) != 0)
		return add_base(revision, ci->tag_branch, error) && add_base(revision, named, error);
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
	revision->saves_nothing = ci->is_merge_queue || (ci->tag && !ci->pull_request);
	name_job(revision, ci);
	find_commit(inquiry, ci);
	if (!find_branch(inquiry, ci, error))
		return false;
	if (!revision->commit || !revision->branch.name)
		revision->git_failure = text_copy(inquiry->git_failure.message);
	return find_default(inquiry, ci, error) && find_bases(inquiry, ci, error);
}

bool revision_find(struct revision *revision, const char *directory, struct cancel *cancel,
		   struct error *error)
{
	struct inquiry inquiry = { .revision = revision, .directory = directory, .cancel = cancel };
	struct ci ci = { 0 };

	*revision = (struct revision){ 0 };
	read_ci(&ci);

	bool ok = inquire(&inquiry, &ci, error);

	json_decref(ci.event);
	strings_free(&ci.copies);
	return ok && cancel_check(cancel, error);
}

void revision_free(struct revision *revision)
{
	free(revision->job);
	free(revision->job_id);
	free(revision->commit);
	free(revision->branch.name);
	free(revision->default_branch.name);
	for (size_t i = 0; i < revision->base_count; i++)
		free(revision->bases[i].name);
	free(revision->git_failure);
	*revision = (struct revision){ 0 };
}
