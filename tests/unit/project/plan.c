/* Which command is an install, and in what order a cache falls back. The caches here need no tools. */
#include "cachepipe/project/plan.h"

#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static const struct agent agent = { .directory = ".", .cancel = &cancel };
static struct plan plan;

/* Starts a project whose one cache has these further fields, on a branch whose base is "trunk". */
static void start_project(const char *fields)
{
	AUTO_FREE char *file =
		text_printf("caches: [{name: c, paths: [out], files: [lock], system: false, %s}]\n", fields);

	sandbox_enter();
	sandbox_put(PLAN_FILE, file);
	sandbox_put("lock", "1");
	setenv("GITLAB_CI", "true", 1);
	setenv("CI_COMMIT_BRANCH", "topic", 1);
	setenv("CI_COMMIT_REF_NAME", "topic", 1);
	setenv("CI_DEFAULT_BRANCH", "trunk", 1);
	setenv("CI_COMMIT_SHA", "abc123", 1);
}

/* Plans `run --skip-on-hit` of a command whose words have spaces between them. */
static const struct planned *plan_for(const char *command)
{
	static const struct strings all;
	static struct strings words;
	AUTO_FREE char *copy = text_copy(command);
	struct error error;

	plan_free(&plan);
	plan = (struct plan){ 0 };
	strings_free(&words);
	for (char *rest = copy, *word; (word = strsep(&rest, " "));)
		strings_add(&words, word);
	*array_add(&words) = NULL;

	const struct plan_request request = { .purpose = PLAN_TO_SHOW,
					      .agent = &agent,
					      .only = &all,
					      .variant = "v",
					      .command = words.items,
					      .skip_on_hit = true };

	ck_assert_msg(plan_make(&request, &plan, &error), "%s", error.message);
	ck_assert_uint_eq(plan.count, 1);
	ck_assert_msg(plan.items->state == PLANNED_READY, "%s", plan.items->trouble.message);
	return plan.items;
}

START_TEST(only_the_bare_install_may_be_skipped)
{
	static const char *const installs[] = { "tool get", "/opt/bin/tool get", "tool get --quiet",
						"tool get --omit=dev", "tool get --omit dev --quiet" };
	static const char *const others[] = { "tool",
					      "tool test",
					      "tool getall",
					      "mytool get",
					      "tool get left-pad",
					      "tool get --global",
					      "tool get --omit",
					      "tool get --quiet=no",
					      "env tool get",
					      "tool get && tool test" };

	start_project("kind: installed, install: [tool get], install-options: [--quiet, --omit=]");
	for (size_t i = 0; i < COUNT_OF(installs); i++)
		ck_assert_msg(plan_for(installs[i])->proves_work_done, "%s", installs[i]);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		ck_assert_msg(!plan_for(others[i])->proves_work_done, "%s", others[i]);
}
END_TEST

/* Checks the fallbacks' meanings, in order, and that each fallback is on the branch that it claims. */
static void check_fallbacks(const char *wanted)
{
	const struct planned *cache = plan_for("build");
	CLEANUP(buffer_free) struct buffer meanings = { 0 };

	ck_assert_uint_eq(cache->fallbacks.count, cache->meanings.count);
	for (size_t i = 0; i < cache->meanings.count; i++) {
		bool is_own = text_starts_with(cache->meanings.items[i], plan.revision.branch.name);

		buffer_printf(&meanings, "%s; ", cache->meanings.items[i]);
		ck_assert_int_eq(text_starts_with(cache->key, cache->fallbacks.items[i]), is_own);
		if (!is_own)
			assert_contains(cache->fallbacks.items[i], plan.revision.bases[0].token);
	}
	ck_assert_str_eq(buffer_text(&meanings), wanted);
}

START_TEST(downloads_prefer_the_same_lock_files_to_the_same_branch)
{
	start_project("kind: downloads");
	check_fallbacks("trunk, with these lock files; topic, with any lock files; "
			"trunk, with any lock files; ");
}
END_TEST

START_TEST(only_results_fall_back_on_other_variants)
{
	start_project("kind: results");
	check_fallbacks("topic, with these lock files; trunk, with these lock files; "
			"topic, with any lock files; trunk, with any lock files; "
			"topic, of any variant; trunk, of any variant; ");
}
END_TEST

START_TEST(an_installed_tree_needs_the_same_lock_files)
{
	start_project("kind: installed");
	check_fallbacks("trunk, with these lock files; ");
}
END_TEST

START_TEST(the_base_falls_back_on_no_other_branch)
{
	start_project("kind: downloads");
	setenv("CI_DEFAULT_BRANCH", "topic", 1);
	check_fallbacks("topic, with any lock files; ");
}
END_TEST

UNIT_MAIN("plan", only_the_bare_install_may_be_skipped,
	  downloads_prefer_the_same_lock_files_to_the_same_branch, only_results_fall_back_on_other_variants,
	  an_installed_tree_needs_the_same_lock_files, the_base_falls_back_on_no_other_branch)
