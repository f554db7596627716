#include "cachepipe/checkout/git.h"

#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct error error;

static void git(const char *arguments)
{
	char *answer = git_ask(".", arguments, &cancel, &error);

	ck_assert_msg(answer, "%s", error.message);
	free(answer);
}

static void start_repository(void)
{
	sandbox_enter();
	git("init -q");
	sandbox_put(".gitignore", "out/\n*.log\n");
	sandbox_put("lib/a.c", "");
	sandbox_put("lib-old/b.c", "");
	sandbox_put("lib/out/a.o", "");
	sandbox_put("lib/run.log", "");
	git("add .");
}

typedef bool lister(const char *directory, struct git_names *names, struct cancel *cancel,
		    struct error *error);

/* The names in order, each followed by a space. */
static const char *listed(lister *list, const char *directory)
{
	static char text[256];
	struct git_names names = { 0 };
	char *end = text;

	ck_assert_msg(list(directory, &names, &cancel, &error), "%s", error.message);
	*end = '\0';
	for (size_t i = 0; i < names.count; i++)
		end = stpcpy(stpcpy(end, names.items[i]), " ");
	git_names_free(&names);
	return text;
}

START_TEST(names_are_relative_to_the_directory_that_was_asked_about)
{
	start_repository();
	ck_assert_str_eq(listed(git_list_tracked, "."), ".gitignore lib-old/b.c lib/a.c ");
	ck_assert_str_eq(listed(git_list_tracked, "lib"), "a.c ");
	ck_assert_str_eq(listed(git_list_ignored, "lib"), "out run.log ");
}
END_TEST

START_TEST(directory_does_not_hold_the_names_that_merely_start_like_it)
{
	struct git_names names = { 0 };

	start_repository();
	ck_assert(git_list_tracked(".", &names, &cancel, &error));
	ck_assert_str_eq(names.items[git_names_first_below(&names, "lib")], "lib/a.c");
	ck_assert_uint_eq(git_names_first_below(&names, "li"), names.count);
	ck_assert(git_names_have(&names, "lib/a.c") && !git_names_have(&names, "lib"));
	git_names_free(&names);
}
END_TEST

/* Only root can give files away, so for other users these cases cannot arise. */
START_TEST(another_users_checkout_is_read_but_a_strangers_repository_above_ours_is_not)
{
	start_repository();
	if (geteuid() != 0)
		return;
	ck_assert(chown(".git", 1234, 1234) == 0);
	ck_assert_ptr_null(git_ask("lib", "ls-files", &cancel, &error));
	ck_assert(chown(".", 1234, 1234) == 0);
	ck_assert_str_eq(listed(git_list_ignored, "lib"), "out run.log ");
	ck_assert(chown(".git", 0, 0) == 0);
	ck_assert_str_eq(listed(git_list_tracked, "lib"), "a.c ");
}
END_TEST

UNIT_MAIN("git", names_are_relative_to_the_directory_that_was_asked_about,
	  directory_does_not_hold_the_names_that_merely_start_like_it,
	  another_users_checkout_is_read_but_a_strangers_repository_above_ours_is_not)
