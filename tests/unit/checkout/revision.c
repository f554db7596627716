#include "cachepipe/checkout/revision.h"

#include "cachepipe/checkout/git.h"
#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct error error;
static struct revision revision;

/* Sets "NAME=value" words, with spaces between, and finds the revision. */
static const struct revision *with(const char *settings)
{
	char *copy = text_copy(settings);

	for (char *rest = copy, *value; (value = strsep(&rest, " ")) && *value;) {
		const char *name = strsep(&value, "=");

		setenv(name, value, 1);
	}
	free(copy);
	revision_free(&revision);
	ck_assert_msg(revision_find(&revision, ".", &cancel, &error), "%s", error.message);
	return &revision;
}

static void git(const char *arguments)
{
	char *answer = git_ask(".", arguments, &cancel, &error);

	ck_assert_msg(answer, "%s", error.message);
	free(answer);
}

START_TEST(commit_is_the_one_that_is_checked_out)
{
	sandbox_enter();
	ck_assert_str_eq(with("GITHUB_ACTIONS=true GITHUB_SHA=abc123")->commit, "abc123");
	ck_assert(revision.commit_is_assumed);
	ck_assert_ptr_null(with("GITHUB_SHA=HEAD")->commit);

	git("init -q");
	git("-c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one");

	char *head = git_ask(".", "log --format=%H", &cancel, &error);

	ck_assert_str_eq(with("GITHUB_SHA=abc123")->commit, head);
	ck_assert(!revision.commit_is_assumed);
	free(head);
}
END_TEST

START_TEST(job_is_named_after_its_workflow)
{
	sandbox_enter();
	ck_assert_ptr_null(with("")->job);
	ck_assert_str_eq(with("BUILDKITE=true BUILDKITE_STEP_KEY=test BUILDKITE_PIPELINE_SLUG=app")->job,
			 "app/test");
	ck_assert_str_eq(with("GITHUB_ACTIONS=true GITHUB_JOB=build")->job, "build");
	ck_assert_str_eq(with("GITHUB_WORKFLOW=Nightly")->job, "Nightly/build");
	ck_assert_str_eq(with("GITHUB_WORKFLOW_REF=o/r/.github/workflows/ci.yml@refs/heads/a@b")->job,
			 "ci.yml/build");
}
END_TEST

/* Whether the job's id stays the same when these variables are set. */
static bool keeps_id(const char *settings)
{
	char *before = text_copy(revision.job_id);
	bool is_same = strcmp(with(settings)->job_id, before) == 0;

	free(before);
	return is_same;
}

START_TEST(job_id_tells_runs_and_retries_apart_but_not_steps)
{
	sandbox_enter();
	ck_assert_ptr_null(with("BUILD_NUMBER=1")->job_id);
	with("JENKINS_URL=x JOB_NAME=app");
	ck_assert(keeps_id("STAGE_NAME=test") && !keeps_id("BUILD_NUMBER=2"));
	with("CIRCLECI=true CIRCLE_WORKFLOW_JOB_ID=a CIRCLE_NODE_INDEX=0");
	ck_assert(!keeps_id("CIRCLE_NODE_INDEX=1") && !keeps_id("CIRCLE_WORKFLOW_JOB_ID=b"));
	with("BUILDKITE=true BUILDKITE_JOB_ID=a");
	ck_assert(keeps_id("") && !keeps_id("BUILDKITE_JOB_ID=b"));
	ck_assert_ptr_null(with("GITLAB_CI=true")->job_id);
	with("CI_JOB_ID=1");
	ck_assert(keeps_id("") && !keeps_id("CI_JOB_ID=2"));
	with("GITHUB_ACTIONS=true GITHUB_RUN_ID=1 GITHUB_RUN_ATTEMPT=1 GITHUB_JOB=build");
	ck_assert(keeps_id("GITHUB_ACTION=next") && !keeps_id("GITHUB_RUN_ATTEMPT=2"));
	ck_assert(!keeps_id("GITHUB_JOB=test") && !keeps_id("GITHUB_RUN_ID=2"));
}
END_TEST

START_TEST(legs_of_a_matrix_on_one_runner_have_different_ids)
{
	sandbox_enter();
	ck_assert(mkdir("temp", 0700) == 0);
	with("GITHUB_ACTIONS=true GITHUB_RUN_ID=1 GITHUB_JOB=build RUNNER_NAME=one RUNNER_TEMP=temp");
	usleep(20000);
	ck_assert(keeps_id(""));
	ck_assert(unlink("temp/cachepipe-job") == 0);
	ck_assert(!keeps_id(""));
}
END_TEST

static void assert_saves_nothing(const char *settings, const char *base)
{
	ck_assert_msg(with(settings)->saves_nothing, "%s would save", settings);
	ck_assert_str_eq(revision.bases[0].name, base);
}

START_TEST(merge_queue_and_tag_restore_their_base_and_save_nothing)
{
	sandbox_enter();
	ck_assert(!with("CIRCLECI=true CIRCLE_BRANCH=topic")->saves_nothing);
	assert_saves_nothing("CIRCLE_BRANCH=gh-readonly-queue/release/2/pr-7-abc", "release/2");

	ck_assert(!with("GITLAB_CI=true CI_MERGE_REQUEST_IID=1 CI_MERGE_REQUEST_TARGET_BRANCH_NAME=next")
			   ->saves_nothing);
	assert_saves_nothing("CI_MERGE_REQUEST_EVENT_TYPE=merge_train", "next");

	sandbox_put("event", "{\"repository\": {\"default_branch\": \"trunk\"}}");
	assert_saves_nothing("GITHUB_ACTIONS=true GITHUB_EVENT_PATH=event GITHUB_REF=refs/tags/v1", "trunk");
	sandbox_put("event",
		    "{\"base_ref\": \"refs/heads/stable\", \"repository\": {\"default_branch\": \"trunk\"}}");
	assert_saves_nothing("", "stable");
	ck_assert_str_eq(revision.bases[1].name, "trunk");
	sandbox_put("event", "{\"merge_group\": {\"base_ref\": \"refs/heads/next\"}}");
	assert_saves_nothing("GITHUB_REF=refs/heads/queued GITHUB_EVENT_NAME=merge_group", "next");
}
END_TEST

UNIT_MAIN("revision", commit_is_the_one_that_is_checked_out, job_is_named_after_its_workflow,
	  job_id_tells_runs_and_retries_apart_but_not_steps,
	  legs_of_a_matrix_on_one_runner_have_different_ids,
	  merge_queue_and_tag_restore_their_base_and_save_nothing)
