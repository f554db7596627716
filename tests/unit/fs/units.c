#include "cachepipe/fs/path/units.h"

#include <string.h>

#include "unit.h"

static const struct places places = { .work = { "/home/ci/work", "/home/ci/work" },
				      .home = { "/home/ci", "/home/ci" } };

/* The label of a name under globs that are separated by spaces, after a "!" if none matched. */
static const char *label(const char *globs, const char *name)
{
	static char text[NAME_LIMIT + 8];
	struct strings typed = { 0 };
	struct unit_rules rules;
	struct unit unit;
	struct error error;
	char *copy = strdup(globs);

	for (char *rest = copy; rest;)
		strings_add(&typed, strsep(&rest, " "));
	ck_assert(unit_rules_init(&rules, &places, &typed, strcmp(globs, "none") == 0, &error));
	unit_of(&rules, name, &unit);
	ck_assert_uint_eq(strlen(unit.label), unit.label_length);
	stpcpy(stpcpy(text, unit.is_matched ? "" : "!"), unit.label);
	unit_rules_free(&rules);
	strings_free(&typed);
	free(copy);
	return text;
}

START_TEST(a_name_belongs_to_the_outermost_match)
{
	ck_assert_str_eq(label("mod/**/*@*", "mod/x/a@v1/sub/b@v2/f"), "mod/x/a@v1");
	ck_assert_str_eq(label("a/*/* a/*", "a/b/c/d"), "a/b");
	ck_assert_str_eq(label("a/b/c a/*", "a/b/c/d"), "a/b");
	ck_assert_str_eq(label("a/*/c a/b", "a/b/c/d"), "a/b");
	ck_assert_str_eq(label("a/*", "a"), "!a");
	ck_assert_str_eq(label("a/b", "a/bc"), "!a/bc");
	ck_assert_str_eq(label("*", "."), "!.");
	ck_assert_str_eq(label("none", "a/b"), ".");
}
END_TEST

START_TEST(globs_are_typed_like_paths)
{
	ck_assert_str_eq(label("~/.m2/*", NAME_HOME "/.m2/a/b"), NAME_HOME "/.m2/a");
	ck_assert_str_eq(label("/home/ci/work/out/*/", "out/a/b"), "out/a");
	ck_assert_str_eq(label("../up/*", NAME_UP "/1/up/a/b"), NAME_UP "/1/up/a");
	ck_assert_str_eq(label("**/a", NAME_ROOT "/opt/a/b"), "!" NAME_ROOT "/opt/a/b");
}
END_TEST

START_TEST(an_id_joins_matches_below_one_grandparent)
{
	const char *cargo = "target/**/.fingerprint/*-{id} target/**/build/*-{id} target/**/deps/*-{id} "
			    "target/**/deps/*-{id}.*";

	ck_assert_str_eq(label(cargo, "target/debug/.fingerprint/proc-macro2-1f/lib"), "target/debug/{1f}");
	ck_assert_str_eq(label(cargo, "target/debug/build/proc-macro2-1f/out/deps/x-2e"),
			 "target/debug/{1f}");
	ck_assert_str_eq(label(cargo, "target/debug/deps/libproc_macro2-1f.rlib"), "target/debug/{1f}");
	ck_assert_str_eq(label(cargo, "target/debug/deps/a-1f.a.77-cgu.0.rcgu.o"), "target/debug/{1f}");
	ck_assert_str_eq(label(cargo, "target/release/deps/a-1f"), "target/release/{1f}");
	ck_assert_str_eq(label(cargo, "target/debug/deps/a-1_f"), "!target/debug/deps/a-1_f");
	ck_assert_str_eq(label("{id}.log", "7.log"), "{7}");
}
END_TEST

START_TEST(an_id_stands_once_in_the_last_component)
{
	struct error error;

	ck_assert(unit_check_glob("a/{id}/", &error));
	ck_assert(!unit_check_glob("a/{id}/b", &error));
	ck_assert(!unit_check_glob("a/{id}-{id}", &error));
}
END_TEST

UNIT_MAIN("units", a_name_belongs_to_the_outermost_match, globs_are_typed_like_paths,
	  an_id_joins_matches_below_one_grandparent, an_id_stands_once_in_the_last_component)
