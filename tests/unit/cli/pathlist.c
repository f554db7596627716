#include "cli/options/pathlist.h"

#include <stdio.h>
#include <string.h>

#include "unit.h"

/* "path|path|!exclude|", or the error. */
static const char *parsed(const char *data, size_t size)
{
	static char text[4096];
	struct strings paths = { 0 }, excludes = { 0 };
	struct buffer joined = { 0 };
	struct error error;
	bool ok = pathlist_parse((const uint8_t *)data, size, &paths, &excludes, &error);

	for (size_t i = 0; i < paths.count; i++)
		buffer_printf(&joined, "%s|", paths.items[i]);
	for (size_t i = 0; i < excludes.count; i++)
		buffer_printf(&joined, "!%s|", excludes.items[i]);
	ck_assert(ok || error.kind == ERROR_USAGE);
	snprintf(text, sizeof(text), "%s", ok ? buffer_text(&joined) : error.message);
	buffer_free(&joined);
	strings_free(&paths);
	strings_free(&excludes);
	return text;
}

#define PARSED(literal) parsed(literal, sizeof(literal) - 1)

START_TEST(ordinary_variants_read_as_the_clean_list)
{
	static const char *const lists[] = {
		"a\nb c\n!*.log\n",
		"a\nb c\n!*.log",
		"a\r\nb c\r\n!*.log\r\n",
		"a\rb c\r!*.log\r",
		"\357\273\277a\n\357\273\277b c\n!*.log\n",
		"\n\na\n \t\nb c\n\n!*.log\n\n",
		"# caches\na\n  # more\nb c\n!*.log\n",
		"  a \t\n\tb c  \n  !*.log \n",
	};

	for (size_t i = 0; i < COUNT_OF(lists); i++)
		ck_assert_str_eq(parsed(lists[i], strlen(lists[i])), "a|b c|!*.log|");
}
END_TEST

START_TEST(backslash_keeps_what_would_be_dropped)
{
	ck_assert_str_eq(PARSED("\\#a\n\\!b\n\\ c\nd\\  \n\\ \ne#f\n!g\\ \n"), "#a|!b| c|d | |e#f|!g\\ |");
}
END_TEST

START_TEST(empty_list_names_nothing)
{
	ck_assert_str_eq(parsed(NULL, 0), "");
}
END_TEST

START_TEST(utf16_is_named_with_or_without_its_mark)
{
	ck_assert_ptr_nonnull(strstr(PARSED("\377\376a\0\n\0"), "UTF-16"));
	ck_assert_ptr_nonnull(strstr(PARSED("\376\377\0a\0\n"), "UTF-16"));
	ck_assert_ptr_nonnull(strstr(PARSED("a\0b\0\n\0"), "UTF-16"));
	ck_assert_ptr_nonnull(strstr(PARSED("\0a\0b\0\n"), "UTF-16"));
}
END_TEST

START_TEST(nul_separated_list_is_refused)
{
	ck_assert_ptr_nonnull(strstr(PARSED("one\0two\0"), "NUL"));
}
END_TEST

START_TEST(bad_line_is_named_by_its_number)
{
	ck_assert_str_eq(PARSED("a\r\n\r\n!\r\n"), "line 3: '!' needs a pattern after it");
}
END_TEST

UNIT_MAIN("pathlist", ordinary_variants_read_as_the_clean_list, backslash_keeps_what_would_be_dropped,
	  empty_list_names_nothing, utf16_is_named_with_or_without_its_mark, nul_separated_list_is_refused,
	  bad_line_is_named_by_its_number)
