#include "store/s3/auth/profile.h"

#include "sandbox.h"

static struct profile profile = { .name = "ci" };
static struct error error;

static bool parse_bytes(enum profile_file file, const char *text, size_t size)
{
	struct buffer copy = { 0 };

	ck_assert(buffer_append(&copy, text, size));

	bool ok = profile_parse(&profile, file, "FILE", (char *)copy.data, size, &error);

	buffer_free(&copy);
	return ok;
}

static void parse(enum profile_file file, const char *text)
{
	ck_assert_msg(parse_bytes(file, text, strlen(text)), "%s", error.message);
}

START_TEST(an_untidy_file_reads_as_the_clean_one)
{
	static const char *const variants[] = {
		"[ci]\nregion=a#b",
		"\xef\xbb\xbf[ci]\r\nregion = a#b\r\n",
		"[ci]\rregion = a#b\r",
		"# comment\n\n; comment\n[ ci ] # here\n\n  # region = x\nregion \t=\t a#b  \t\n\n",
		"[ci]\nRegion: a#b ; comment\n",
		"[ci]\nregion = \"a#b\"\n",
		"  [ci]\n  output = json\n    region = a#b\n",
		"[ci]\nregion = old\n[ci]\nregion = a#b\n[last]\nregion = y",
		"[other]\nnote = runs\n  on\n\xef\xbb\xbf[ci]\nregion = a#b\n",
	};

	for (size_t i = 0; i < COUNT_OF(variants); i++) {
		parse(PROFILE_CREDENTIALS, variants[i]);
		ck_assert_pstr_eq(profile_get(&profile, "region"), "a#b");
		profile_free(&profile);
	}
}
END_TEST

START_TEST(a_long_token_stays_whole)
{
	char *text = text_printf("[ci]\naws_session_token = %020000d==\n", 1);

	parse(PROFILE_CREDENTIALS, text);
	ck_assert_uint_eq(strlen(profile_get(&profile, "aws_session_token")), 20002);
	free(text);
}
END_TEST

START_TEST(each_file_has_its_own_form_of_section)
{
	parse(PROFILE_CONFIG, "[ci]\nregion = a\n[sso-session ci]\nregion = b\n[profileci]\nregion = c\n");
	parse(PROFILE_CREDENTIALS, "[profile ci]\nregion = d\n");
	ck_assert(!profile.exists);
	parse(PROFILE_CONFIG, "[profile  \"ci\"]\nregion = e\n");
	ck_assert_pstr_eq(profile_get(&profile, "region"), "e");
	parse(PROFILE_CREDENTIALS, "[ci]\nregion = f\n");
	ck_assert_pstr_eq(profile_get(&profile, "region"), "f");
}
END_TEST

START_TEST(nested_settings_stay_under_their_parent)
{
	parse(PROFILE_CONFIG,
	      "[services mine]\ns3 =\n  endpoint_url = http://s3\n"
	      "[services other]\nsts =\n  endpoint_url = http://other\n"
	      "[profile ci]\nregion = a\ns3 =\n  region = b\n\taddressing_style = path\nservices = mine\n");
	ck_assert_pstr_eq(profile_get(&profile, "region"), "a");
	ck_assert_pstr_eq(profile_get(&profile, "s3.addressing_style"), "path");
	ck_assert_pstr_eq(profile_get(&profile, "s3.endpoint_url"), "http://s3");
	ck_assert_ptr_null(profile_get(&profile, "endpoint_url"));
	ck_assert_ptr_null(profile_get(&profile, "sts.endpoint_url"));
}
END_TEST

START_TEST(a_broken_line_is_named_by_number_and_never_quoted)
{
	static const char *const broken[] = { "[ci]\r\nhunter2\r\n", "\nkey = hunter2\n", "\n[hunter2\n",
					      "[ci]\n= hunter2" };

	for (size_t i = 0; i < COUNT_OF(broken); i++) {
		ck_assert(!parse_bytes(PROFILE_CREDENTIALS, broken[i], strlen(broken[i])));
		assert_contains(error.message, "FILE: line 2");
		assert_lacks(error.message, "hunter2");
	}
}
END_TEST

START_TEST(utf16_is_named_as_the_cause)
{
	static const char *const starts[] = { "\xff\xfe[\0", "\xfe\xff\0[", "[\0c\0", "\0[\0c" };

	for (size_t i = 0; i < COUNT_OF(starts); i++) {
		ck_assert(!parse_bytes(PROFILE_CONFIG, starts[i], 4));
		assert_contains(error.message, "UTF-16");
	}
}
END_TEST

UNIT_MAIN("profile", an_untidy_file_reads_as_the_clean_one, a_long_token_stays_whole,
	  each_file_has_its_own_form_of_section, nested_settings_stay_under_their_parent,
	  a_broken_line_is_named_by_number_and_never_quoted, utf16_is_named_as_the_cause)
