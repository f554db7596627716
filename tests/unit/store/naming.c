#include "store/naming.h"

#include <string.h>

#include "unit.h"

static struct object_name name;
static struct error error;

static const char *name_of(const char *key)
{
	ck_assert_msg(naming_encode(key, &name, &error), "%s", error.message);
	return name.text;
}

static char *repeat(char *text, char character, size_t count)
{
	memset(text, character, count);
	text[count] = '\0';
	return text;
}

START_TEST(simple_key_is_its_own_name)
{
	char key[KEY_LIMIT + 1];

	ck_assert_str_eq(name_of("npm-Linux_1.2"), "npm-Linux_1.2.tar.zst");
	ck_assert_int_eq(name_of(repeat(key, 'k', 200))[0], 'k');
	ck_assert_int_eq(name_of(repeat(key, 'k', 201))[0], '@');
	ck_assert_int_eq(name_of(".hidden")[0], '@');
}

/* Stores hold these names, so they can never change. The digits are those of RFC 4648. */
START_TEST(other_keys_are_base32)
{
	ck_assert_str_eq(name_of("a/b"), "@mexwe.tar.zst");
	ck_assert_str_eq(name_of(".."), "@fyxa.tar.zst");
	ck_assert_str_eq(name_of("foo bar"), "@mzxw6idcmfza.tar.zst");
}

START_TEST(impossible_keys_are_usage_errors)
{
	char key[KEY_LIMIT + 2];
	const char *keys[] = { "", "a\nb", "a\x7f", repeat(key, 'k', KEY_LIMIT + 1) };

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		ck_assert(!naming_encode(keys[i], &name, &error));
		ck_assert_int_eq(error.kind, ERROR_USAGE);
	}
}

static void check_segments(void)
{
	struct object_name copy = name;
	char *rest = copy.text;

	for (char *segment; (segment = strsep(&rest, "/"));)
		ck_assert(strlen(segment) <= 255 && segment[0] != '.' &&
			  naming_is_directory(segment) == (rest != NULL));
}

static bool is_found_by(const char *key, size_t length)
{
	struct object_name prefixes[2];
	char *prefix = strndup(key, length);
	bool found = false;

	for (size_t i = naming_prefixes(prefix, prefixes); i-- > 0;)
		found |= text_starts_with(name.text, prefixes[i].text);
	free(prefix);
	return found;
}

START_TEST(key_of_any_length_comes_back_and_is_found_by_its_prefixes)
{
	char key[KEY_LIMIT + 1], decoded[KEY_LIMIT + 1];
	uint32_t state = 1;

	for (size_t length = 1; length <= KEY_LIMIT; length++) {
		repeat(key, 'k', length);
		for (size_t i = length % 2 ? 0 : length / 2; length % 3 && i < length; i++) {
			state = state * 1103515245 + 12345;
			key[i] = (char)((state >> 16) % 2 ? ' ' + (state >> 17) % 95
							  : 128 + (state >> 17) % 128);
		}
		ck_assert(naming_decode(name_of(key), decoded));
		ck_assert_str_eq(decoded, key);
		check_segments();
		for (size_t cut = 0; cut <= length; cut++)
			if (!is_found_by(key, cut))
				ck_abort_msg("%zu bytes of a key of %zu do not find it", cut, length);
	}
}

START_TEST(only_the_one_spelling_of_a_key_is_its_name)
{
	const char *names[] = { "",
				".tar.zst",
				"key.tar.gz",
				".key.tar.zst",
				"nested/key.tar.zst",
				"@.tar.zst",
				"@me.tar.zst",
				"@mexwf.tar.zst",
				"@MEXWE.tar.zst",
				"@mex/@we.tar.zst",
				"@aa.tar.zst",
				"a b.tar.zst" };
	char key[KEY_LIMIT + 1];

	for (size_t i = 0; i < COUNT_OF(names); i++)
		ck_assert_msg(!naming_decode(names[i], key), "%s", names[i]);
}

UNIT_MAIN("naming", simple_key_is_its_own_name, other_keys_are_base32, impossible_keys_are_usage_errors,
	  key_of_any_length_comes_back_and_is_found_by_its_prefixes,
	  only_the_one_spelling_of_a_key_is_its_name)
