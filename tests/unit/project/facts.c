/* The facts of a key are stored with the cache, so they must hold no secret, nor change with one. */
#include "project/facts.h"

#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The facts of a file with this content, as a new string. */
static char *facts_of_file(const char *name, const char *content)
{
	struct planner planner = { .context.cancel = &cancel };
	json_auto_t *facts = facts_new();
	struct error error;

	sandbox_put(name, content);
	ck_assert(places_find(&planner.places, ".", &error));
	ck_assert_msg(facts_add_file(&planner, facts, name, &error), "%s", error.message);
	places_free(&planner.places);
	return facts_encode(facts);
}

static bool give_the_same_facts(const char *name, const char *one, const char *other)
{
	AUTO_FREE char *first = facts_of_file(name, one), *second = facts_of_file(name, other);

	return strcmp(first, second) == 0;
}

START_TEST(a_new_token_leaves_the_key_alone)
{
	sandbox_enter();
	ck_assert(give_the_same_facts(".npmrc", "fund=false\n//r.example/:_authToken=one\n",
				      "//r.example/:_authToken=two\nfund=false\n"));
	ck_assert(give_the_same_facts(".yarnrc.yml", "npmAuthToken: one\n", "npmAuthToken: two\n"));
	ck_assert(give_the_same_facts("pip.conf", "index-url = https://me:one@r.example/\n",
				      "index-url = https://you:two@r.example/\n"));
}
END_TEST

START_TEST(a_new_setting_changes_the_key)
{
	sandbox_enter();
	ck_assert(!give_the_same_facts(".npmrc", "omit=dev\n_authToken=x\n", "omit=peer\n_authToken=x\n"));
	ck_assert(!give_the_same_facts("pip.conf", "index-url = https://me:x@one.example/\n",
				       "index-url = https://me:x@two.example/\n"));

	/* In a lock file, the word is the name of a package. */
	ck_assert(!give_the_same_facts("yarn.lock", "token: 1.0\n", "token: 2.0\n"));
}
END_TEST

START_TEST(a_file_with_only_a_token_is_as_good_as_none)
{
	sandbox_enter();

	AUTO_FREE char *facts = facts_of_file(".npmrc", "//r.example/:_authToken=one\n");

	ck_assert_str_eq(facts, "{}");
}
END_TEST

START_TEST(a_wildcard_takes_no_secret_and_no_value_is_shown)
{
	json_auto_t *facts = facts_new();

	sandbox_enter();
	setenv("TOOL_MODE", "production", 1);
	setenv("TOOL_TOKEN", "abcdefgh", 1);
	setenv("TOOL_EMPTY", "", 1);
	facts_add_variables(&(struct strings){ .items = (char *[]){ "TOOL_*" }, .count = 1 }, facts);

	AUTO_FREE char *text = facts_encode(facts);

	ck_assert_uint_eq(json_object_size(facts), 1);
	assert_contains(text, "$TOOL_MODE");
	assert_lacks(text, "production");
}
END_TEST

START_TEST(a_tool_that_prints_a_secret_is_not_quoted)
{
	json_auto_t *facts = facts_new();

	sandbox_enter();
	setenv("API_TOKEN", "abcdefgh", 1);
	facts_add_text(facts, "leaky", "version 1, logged in with abcdefgh", true);
	facts_add_text(facts, "url", "https://me:hunter2@r.example/\nmore", true);

	AUTO_FREE char *text = facts_encode(facts);

	assert_lacks(text, "abcdefgh");
	assert_contains(text, "\"https://r.example/\"");
}
END_TEST

UNIT_MAIN("facts", a_new_token_leaves_the_key_alone, a_new_setting_changes_the_key,
	  a_file_with_only_a_token_is_as_good_as_none, a_wildcard_takes_no_secret_and_no_value_is_shown,
	  a_tool_that_prints_a_secret_is_not_quoted)
