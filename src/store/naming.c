#include "store/naming.h"

#include <stdio.h>
#include <string.h>

#define RUN 200
#define MARK '@'

static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz234567";
static const char simple[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";

bool naming_is_simple(const char *key)
{
	size_t length = strspn(key, simple);

	return key[length] == '\0' && length <= RUN && key[0] != '.';
}

static char *put_digit(char *out, size_t index, unsigned value)
{
	if (index % RUN == 0) {
		if (index > 0)
			*out++ = '/';
		*out++ = MARK;
	}
	*out = alphabet[value & 31];
	return out + 1;
}

/* The last digit of a prefix depends on the byte that follows, so only a `whole` key gets it. */
static char *encode(const char *key, bool whole, char *out)
{
	unsigned bits = 0, count = 0;
	size_t index = 0;

	for (; *key; key++) {
		bits = (bits & 0xff) << 8 | (unsigned char)*key;
		for (count += 8; count >= 5; count -= 5)
			out = put_digit(out, index++, bits >> (count - 5));
	}
	if (whole && count > 0)
		out = put_digit(out, index, bits << (5 - count));
	*out = '\0';
	return out;
}

bool naming_encode(const char *key, struct object_name *name, struct error *error)
{
	size_t length = strlen(key);

	if (length == 0 || length > KEY_LIMIT)
		return fail(error, ERROR_USAGE, "a key must have 1 to %d bytes, not %zu", KEY_LIMIT, length);
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)key[i] < ' ' || key[i] == 0x7f)
			return fail(error, ERROR_USAGE, "the key '%s' holds a control character", key);

	char *end = naming_is_simple(key) ? mempcpy(name->text, key, length) : encode(key, true, name->text);

	memcpy(end, NAMING_SUFFIX, sizeof(NAMING_SUFFIX));
	return true;
}

char *naming_join(const char *directory, const char *name)
{
	bool has_slash = *directory && strchr(directory, '\0')[-1] == '/';

	return text_printf("%s%s%s", directory, has_slash ? "" : "/", name);
}

/* Lenient: `naming_decode` checks the answer by encoding it again. */
static void decode(const char *name, size_t length, char key[KEY_LIMIT + 1])
{
	unsigned bits = 0, count = 0;
	size_t size = 0;

	for (size_t i = 0; i < length && size < KEY_LIMIT; i++) {
		const char *digit = strchr(alphabet, name[i]);

		if (!digit)
			continue;
		bits = (bits & 0xff) << 5 | (unsigned)(digit - alphabet);
		count += 5;
		if (count >= 8) {
			count -= 8;
			key[size++] = (char)(bits >> count & 0xff);
		}
	}
	key[size] = '\0';
}

bool naming_decode(const char *name, char key[KEY_LIMIT + 1])
{
	size_t length = strlen(name);
	struct object_name again;
	struct error ignored;

	if (length < sizeof(NAMING_SUFFIX) || length >= sizeof(again.text))
		return false;
	length -= strlen(NAMING_SUFFIX);
	if (name[0] == MARK)
		decode(name, length, key);
	else
		snprintf(key, KEY_LIMIT + 1, "%.*s", (int)length, name);
	return naming_encode(key, &again, &ignored) && strcmp(again.text, name) == 0;
}

bool naming_is_directory(const char *segment)
{
	return segment[0] == MARK && strspn(segment + 1, alphabet) == RUN && segment[RUN + 1] == '\0';
}

size_t naming_prefixes(const char *prefix, struct object_name prefixes[2])
{
	size_t count = 0;

	if (strlen(prefix) > KEY_LIMIT)
		return 0;
	if (naming_is_simple(prefix))
		snprintf(prefixes[count++].text, sizeof(prefixes->text), "%s", prefix);
	if (*prefix)
		encode(prefix, false, prefixes[count++].text);
	return count;
}
