#include "cachepipe/base/text/escape.h"

#include "unit.h"

static void check_printed(const char *text, const char *expected)
{
	char printed[128] = "";
	FILE *file = fmemopen(printed, sizeof(printed), "w");

	ck_assert_ptr_nonnull(file);
	escape_print(file, text);
	ck_assert_int_eq(fclose(file), 0);
	ck_assert_str_eq(printed, expected);
}

static void check_json(const char *text, const char *expected)
{
	json_t *string = escape_json(text);

	ck_assert_pstr_eq(json_string_value(string), expected);
	json_decref(string);
}

START_TEST(text_in_any_script_is_printed_as_it_is)
{
	check_printed("caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x93\xa6",
		      "caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x93\xa6");
}
END_TEST

START_TEST(nothing_that_moves_the_cursor_is_printed)
{
	check_printed("a\nb\r\t\033[2J\177", "a\\nb\\r\\t\\x1b[2J\\x7f");
	check_printed("\xc2\x9b|\xe2\x80\xa8", "\\xc2\\x9b|\\xe2\\x80\\xa8");
}
END_TEST

START_TEST(every_kind_of_bad_utf8_is_spelled_out)
{
	check_printed("\xff|\xc3", "\\xff|\\xc3");
	check_json("\xc0\xaf", "\\xc0\\xaf");
	check_json("\xed\xa0\x80", "\\xed\\xa0\\x80");
	check_json("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");
	check_json("\xe6\x97", "\\xe6\\x97");
}
END_TEST

START_TEST(json_keeps_valid_text_exactly)
{
	check_json("a\n\"\xc3\xa9", "a\n\"\xc3\xa9");
	check_json("", "");
	ck_assert(json_is_null(escape_json(NULL)));
}
END_TEST

UNIT_MAIN("escape", text_in_any_script_is_printed_as_it_is, nothing_that_moves_the_cursor_is_printed,
	  every_kind_of_bad_utf8_is_spelled_out, json_keeps_valid_text_exactly)
