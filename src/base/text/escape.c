#include "cachepipe/base/text/escape.h"

#include <stdint.h>
#include <string.h>

#include "cachepipe/base/buffer.h"

/* The length of the UTF-8 sequence at `text`, or 0 if it is cut, overlong, a surrogate or out of range. */
static size_t decode(const char *text, uint32_t *point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;

	*point = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;

	size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);

	*point &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (bytes[i] & 0x3fU);
	}
	if (*point < least[length] || *point > 0x10ffff || (*point >= 0xd800 && *point <= 0xdfff))
		return 0;
	return length;
}

/* Some log viewers break lines at Unicode's line and paragraph separators too. */
static bool is_control(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point < 0xa0) || point == 0x2028 || point == 0x2029;
}

static void print_byte(FILE *file, char byte)
{
	if (byte == '\n')
		fputs("\\n", file);
	else if (byte == '\r')
		fputs("\\r", file);
	else if (byte == '\t')
		fputs("\\t", file);
	else
		fprintf(file, "\\x%02x", (unsigned char)byte);
}

void escape_print(FILE *file, const char *text)
{
	while (*text) {
		size_t plain = 0, length;
		uint32_t point;

		while ((length = decode(text + plain, &point)) > 0 && !is_control(point))
			plain += length;
		fwrite(text, 1, plain, file);
		text += plain;
		if (*text)
			print_byte(file, *text++);
	}
}

json_t *escape_json(const char *text)
{
	CLEANUP(buffer_free) struct buffer valid = { 0 };

	if (!text)
		return json_null();
	while (*text) {
		uint32_t point;
		size_t length = decode(text, &point);

		if (length)
			buffer_add(&valid, text, length);
		else
			buffer_printf(&valid, "\\x%02x", (unsigned char)*text);
		text += length ? length : 1;
	}
	return json_string(buffer_text(&valid));
}

void escape_hide_signatures(char *text)
{
	static const char *const parameters[] = { "Signature=", "-Credential=", "-Token=", "&sig=", "?sig=" };

	for (size_t i = 0; i < COUNT_OF(parameters); i++)
		for (char *at = strstr(text, "://"); at && (at = strstr(at, parameters[i]));)
			for (at += strlen(parameters[i]); !strchr("&' ", *at); at++)
				*at = '*';
}

char *escape_for_shell(const char *text)
{
	struct buffer word = { 0 };

	buffer_printf(&word, "'");
	for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
		buffer_printf(&word, "%.*s'\\''", (int)(quote - text), text);
	buffer_printf(&word, "%s'", text);
	return (char *)word.data;
}
