#include "store/gha/names.h"

#include <string.h>

#include "unit.h"

static const struct store root = { .name = (char[]){ "gha://" } };
static const struct store prefixed = { .name = (char[]){ "gha://Linux/x64" } };
static struct error error;

static struct gha_name stem_of(const struct store *store, const char *key)
{
	struct gha_name stem;

	ck_assert(gha_stem(store, key, &stem, &error));
	return stem;
}

/* Caches outlive a release, so these can never change. */
START_TEST(names_and_versions_are_as_documented)
{
	struct gha_version version;

	ck_assert_str_eq(stem_of(&root, "npm-1.2_x").text, "cachepipe-npm-1.2_x~");
	ck_assert_str_eq(stem_of(&prefixed, "A,~+").text, "cachepipe-!linux/x64/!a=2c=7e=2b~");
	ck_assert(gha_version_of(&root, &version, &error));
	ck_assert_str_eq(version.text, "9554be3ac992a460bb2d042b5dee245eedfe1da74b535e976ef41115c1ea5a9d");
}

static void check_name(const struct store *store, const char *key)
{
	struct gha_name stem = stem_of(store, key);
	size_t length = strlen(stem.text);
	char back[KEY_LIMIT + 1];

	ck_assert_uint_le(length + GHA_GENERATION_LIMIT, GHA_NAME_LIMIT);
	ck_assert_uint_eq(strspn(stem.text, "abcdefghijklmnopqrstuvwxyz0123456789._-/@!=+"), length - 1);
	if (!gha_name_is_cut(&stem)) {
		gha_key_in(store, &stem, back);
		ck_assert_str_eq(back, key);
	}
}

/* Each key is the start of the next. */
static void check_growing_key(const struct store *store, const char *start)
{
	const char *letters = "a,B~\xc3!=+/";
	char key[KEY_LIMIT + 1];

	memcpy(key, start, strlen(start) + 1);
	for (size_t length = strlen(key); length < KEY_LIMIT; length++) {
		struct gha_name shorter = stem_of(store, key), prefix = gha_prefix(store, key);

		key[length] = letters[length % strlen(letters)];
		key[length + 1] = '\0';

		struct gha_name stem = stem_of(store, key);

		check_name(store, key);
		ck_assert(gha_name_starts_with(&stem, &prefix));
		ck_assert(!gha_name_starts_with(&stem, &shorter));
	}
}

/* The different starts make the cut fall at every place within an escape. */
START_TEST(key_is_found_by_its_starts_and_taken_for_none_of_them)
{
	const char *const starts[] = { "", "x", "xx", "xxx" };

	for (size_t i = 0; i < COUNT_OF(starts); i++) {
		check_growing_key(&root, starts[i]);
		check_growing_key(&prefixed, starts[i]);
	}
}

START_TEST(broken_escape_is_not_read_past)
{
	const char *const names[] = { "", "cache", "cachepipe-!", "cachepipe-=", "cachepipe-=2" };
	const char *const keys[] = { "", "", "!", "=", "=2" };

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct gha_name name;
		char key[KEY_LIMIT + 1];

		memset(&name, 'x', sizeof(name));
		memcpy(name.text, names[i], strlen(names[i]) + 1);
		gha_key_in(&root, &name, key);
		ck_assert_str_eq(key, keys[i]);
	}
}

UNIT_MAIN("gha_names", names_and_versions_are_as_documented,
	  key_is_found_by_its_starts_and_taken_for_none_of_them, broken_escape_is_not_read_past)
