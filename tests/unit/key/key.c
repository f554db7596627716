#include "cachepipe/key/key.h"

#include "cachepipe/key/files.h"
#include "sandbox.h"

static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct error error;
static char result[4096];

static char *try_expand(const char *directory, const char *template)
{
	struct key_context context = { .directory = directory, .cancel = &cancel };
	char *key = key_expand(template, &context, &error);

	key_context_free(&context);
	return key;
}

static const char *expand_in(const char *directory, const char *template)
{
	char *key = try_expand(directory, template);

	ck_assert_msg(key, "%s", error.message);
	snprintf(result, sizeof(result), "%s", key);
	free(key);
	return result;
}

static const char *expand(const char *template)
{
	return expand_in(".", template);
}

static void assert_refused(const char *template, const char *cause)
{
	ck_assert_ptr_null(try_expand(".", template));
	ck_assert_int_eq(error.kind, ERROR_USAGE);
	assert_contains(error.message, cause);
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The names that a glob finds, in order, with spaces between. */
static const char *found_in(const char *directory, const char *glob)
{
	char *real = realpath(directory, NULL);
	struct strings names = { 0 };
	int length = 0;

	ck_assert_msg(key_files_find(glob, real, &(struct key_context){ .cancel = &cancel }, &names, &error),
		      "%s", error.message);
	if (names.count > 1)
		qsort(names.items, names.count, sizeof(char *), compare);
	result[0] = '\0';
	for (size_t i = 0; i < names.count; i++)
		length += snprintf(result + length, sizeof(result) - (size_t)length, "%s%s", i ? " " : "",
				   names.items[i]);
	strings_free(&names);
	free(real);
	return result;
}

static const char *found(const char *glob)
{
	return found_in(".", glob);
}

static void put_empty(const char *paths)
{
	char *copy = strdup(paths);

	for (char *rest = copy; rest;)
		sandbox_put(strsep(&rest, " "), "");
	free(copy);
}

START_TEST(doubled_braces_are_braces_and_values_are_not_expanded_again)
{
	setenv("BRANCH", "fix/{os}", 1);
	ck_assert_str_eq(expand("{{os}}-{{{os}}}-{{-}"), "{os}-{linux}-{-}");
	ck_assert_str_eq(expand("a-{env:BRANCH}"), "a-fix/{os}");
}
END_TEST

START_TEST(a_bad_template_names_its_fault)
{
	sandbox_enter();
	put_empty("src/a");
	setenv("EMPTY", "", 1);
	setenv("PASTED", "x\n", 1);
	assert_refused("", "empty");
	assert_refused("a\tb", "control character");
	assert_refused("a-{os", "no closing brace");
	assert_refused("{OS}", "unknown placeholder {OS}");
	assert_refused("{env:}", "name of a variable");
	assert_refused("{env:UNSET}", "not set");
	assert_refused("{env:EMPTY}", "empty");
	assert_refused("{env:PASTED}", "{env:PASTED}");
	assert_refused("{hash:}", "empty glob");
	assert_refused("{hash:*.{a,b}}", "do not nest");
	assert_refused("{hash:*.lock,x}", "{hash:*.lock,x} matches no file");
	assert_refused("{hash:src/a,!a}", "matches no file");
	assert_refused("{hash:src}", "is a directory");
	assert_refused("{hash:src/}", "src/**");
	assert_refused("{hash:*/../a}", "after a wildcard");
}
END_TEST

START_TEST(a_key_has_at_most_512_bytes)
{
	char key[514] = "";

	memset(key, '\xe9', 512);
	ck_assert_str_eq(expand(key), key);
	key[512] = 'x';
	assert_refused(key, "513 bytes");
}
END_TEST

/* Every stored key would miss if this value changed. sha256sum gave it. */
START_TEST(the_hash_never_changes)
{
	static const char *const spellings[] = { "{hash:**/*.lock}", "{hash:b/c.lock, ./a.lock,*.lock}",
						 "{hash:**,!*.txt,!docs/}",
						 "{hash:b//c.lock,a\\.lock,absent}" };

	sandbox_enter();
	sandbox_put("a.lock", "one\n");
	sandbox_put("b/c.lock", "two\n");
	put_empty("b/notes.txt docs/x");
	for (size_t i = 0; i < COUNT_OF(spellings); i++)
		ck_assert_str_eq(expand(spellings[i]), "d5a5c2e4f4be2d386b21b45dd47b8024");
}
END_TEST

START_TEST(the_hash_covers_names_and_bytes_and_not_the_place)
{
	char first[64], template[256];

	sandbox_enter();
	sandbox_put("one/a", "x");
	sandbox_put("moved/a", "x");
	sandbox_put("renamed/b", "x");
	sandbox_put("edited/a", "y");
	ck_assert_int_eq(chmod("moved/a", 0700), 0);
	snprintf(first, sizeof(first), "%.40s", expand_in("one", "{hash:*}"));
	snprintf(template, sizeof(template), "{hash:%s/one/a}", sandbox);
	ck_assert_str_eq(expand_in("moved", "{hash:*}"), first);
	ck_assert_str_eq(expand_in("one", template), first);
	ck_assert_str_ne(expand_in("renamed", "{hash:*}"), first);
	ck_assert_str_ne(expand_in("edited", "{hash:*}"), first);
}
END_TEST

START_TEST(a_double_star_skips_what_a_restore_would_bring)
{
	sandbox_enter();
	put_empty("x .git/x .config/x a/x a/.git node_modules/x a/node_modules/m/x .cachepipe-stage/x");
	ck_assert_str_eq(found("**/x"), ".config/x a/x x");
	ck_assert_str_eq(found("**"), ".config/x a/x x");
	ck_assert_str_eq(found("**/*/x"), ".config/x a/x");
	ck_assert_str_eq(found("**/node_modules/**/x"), "a/node_modules/m/x node_modules/x");
	ck_assert_str_eq(found("n*/x"), "node_modules/x");
}
END_TEST

START_TEST(gitignore_files_count_at_every_level_and_only_for_directories)
{
	sandbox_enter();
	put_empty("x out/x top/x a/top/x a/out/x a/gen/x b/out/x b/gen/x");
	sandbox_put(".gitignore", "\xef\xbb\xbfout/\r\n# built\r\n/top\r\nx");
	sandbox_put("a/.gitignore", "!out\ngen\n");
	ck_assert_str_eq(found("**/x"), "a/out/x a/top/x b/gen/x x");
	ck_assert_str_eq(found("b/**/x"), "b/gen/x");
	ck_assert_str_eq(found("out/**"), "out/x");
}
END_TEST

START_TEST(gitignore_files_above_count_only_within_the_repository)
{
	sandbox_enter();
	put_empty("repo/.git/HEAD repo/app/kept/x repo/app/target/x");
	sandbox_put(".gitignore", "kept\n");
	sandbox_put("repo/.gitignore", "/app/target\n");
	ck_assert_str_eq(found_in("repo/app", "**/x"), "kept/x");
}
END_TEST

START_TEST(a_symlink_adds_no_second_name_and_no_fifo_is_opened)
{
	sandbox_enter();
	put_empty("real/x");
	ck_assert(symlink("real", "linked") == 0 && symlink(".", "real/loop") == 0 &&
		  symlink("real/x", "x") == 0 && symlink("gone", "dangling") == 0 &&
		  symlink("self", "self") == 0);
	ck_assert(mkfifo("fifo", 0600) == 0 && mkfifo(".gitignore", 0600) == 0);
	ck_assert_str_eq(found("**"), "real/x x");
	ck_assert_str_eq(found("*/x"), "real/x");
	ck_assert_str_eq(found("linked/*"), "linked/x");
	ck_assert_str_eq(found("*/loop/x"), "real/loop/x");
	assert_refused("{hash:fifo}", "matches no file");
}
END_TEST

START_TEST(globs_reach_the_parent_and_the_home_directory)
{
	sandbox_enter();
	put_empty("app/a,b go.sum");
	ck_assert_str_eq(found_in("app", "../*.sum"), "../go.sum");
	ck_assert_str_eq(found_in("app", "~/*.sum"), "~/go.sum");
	ck_assert_uint_eq(strlen(expand_in("app", "{hash:a\\,b}{hash:~/go.sum}")), 64);
}
END_TEST

START_TEST(cancellation_stops_the_hashing)
{
	sandbox_enter();
	put_empty("a");
	cancel_raise(&cancel, &(struct error){ ERROR_CANCELLED, "interrupted" });
	ck_assert_ptr_null(try_expand(".", "{hash:a}"));
	ck_assert_int_eq(error.kind, ERROR_CANCELLED);
}
END_TEST

UNIT_MAIN("key", doubled_braces_are_braces_and_values_are_not_expanded_again, a_bad_template_names_its_fault,
	  a_key_has_at_most_512_bytes, the_hash_never_changes,
	  the_hash_covers_names_and_bytes_and_not_the_place, a_double_star_skips_what_a_restore_would_bring,
	  gitignore_files_count_at_every_level_and_only_for_directories,
	  gitignore_files_above_count_only_within_the_repository,
	  a_symlink_adds_no_second_name_and_no_fifo_is_opened, globs_reach_the_parent_and_the_home_directory,
	  cancellation_stops_the_hashing)
