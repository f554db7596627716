#include "cachepipe/http/url.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "unit.h"

static struct error error;

START_TEST(every_byte_but_the_unreserved_is_escaped_and_comes_back)
{
	for (int byte = 1; byte < 256; byte++) {
		const char text[] = { (char)byte, '\0' };
		struct buffer escaped = { 0 };
		char wanted[4];

		snprintf(wanted, sizeof(wanted), isalnum(byte) || strchr("-._~", byte) ? "%c" : "%%%02X",
			 byte);
		url_append_value(&escaped, text);
		ck_assert_str_eq(buffer_text(&escaped), wanted);
		ck_assert(url_decode(wanted, false));
		ck_assert_str_eq(wanted, text);
		buffer_free(&escaped);
	}
}

START_TEST(path_keeps_its_slashes_and_a_field_does_not)
{
	struct buffer path = { 0 }, query = { 0 };

	url_append_path(&path, "/@packs//a b/");
	ck_assert_str_eq(buffer_text(&path), "/%40packs//a%20b/");
	url_append_field(&query, "prefix", "a/&b");
	url_append_field(&query, "uploads", "");
	ck_assert_str_eq(buffer_text(&query), "prefix=a%2F%26b&uploads=");
	buffer_free(&path);
	buffer_free(&query);
}

START_TEST(broken_escape_or_a_nul_is_refused)
{
	char bad[][8] = { "%", "%4", "%zz", "a%00b" }, form[] = "a+b%2B";

	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert(!url_decode(bad[i], false));
	ck_assert(url_decode(form, true));
	ck_assert_str_eq(form, "a b+");
}

START_TEST(redirect_is_resolved_and_told_from_another_origin)
{
	struct url base, near, far;

	ck_assert(url_parse("https://me:pw@Host:443/a/b?q", NULL, &base, &error));
	ck_assert_str_eq(base.login, "me:pw@");
	ck_assert_str_eq(base.query, "q");
	ck_assert(url_parse("c", "https://host/a/b", &near, &error));
	ck_assert_str_eq(near.path, "/a/c");
	ck_assert(url_same_origin(&base, &near));
	ck_assert(url_parse("//host:444/a", "https://host/a/b", &far, &error));
	ck_assert(!url_same_origin(&base, &far));
	url_free(&base);
	url_free(&near);
	url_free(&far);
}

START_TEST(bad_url_is_refused_without_being_quoted)
{
	const char *bad[] = { "secret", "https:///secret", "ftp://host/secret", "https://host:99999/secret" };
	struct url url;

	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		ck_assert_msg(!url_parse(bad[i], NULL, &url, &error), "%s", bad[i]);
		ck_assert_int_eq(error.kind, ERROR_USAGE);
		ck_assert_ptr_null(strstr(error.message, "secret"));
	}
}

UNIT_MAIN("url", every_byte_but_the_unreserved_is_escaped_and_comes_back,
	  path_keeps_its_slashes_and_a_field_does_not, broken_escape_or_a_nul_is_refused,
	  redirect_is_resolved_and_told_from_another_origin, bad_url_is_refused_without_being_quoted)
