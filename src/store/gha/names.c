#include "store/gha/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/number.h"

#define SCHEME "gha://"
#define LEAD "cachepipe-"

/* Where a name is cut, to leave room for "+", a digest, "~" and a generation. */
#define CUT (GHA_NAME_LIMIT - 1 - 2 * DIGEST_SIZE - 1 - GHA_GENERATION_LIMIT)

static const char literal[] = "abcdefghijklmnopqrstuvwxyz0123456789._-/@";

/* Appends as much as fits before the cut. False if that is not all. */
static bool append_escaped(struct gha_name *name, const char *text)
{
	size_t length = strlen(name->text);

	for (; *text && length <= CUT; text++) {
		char *end = name->text + length;

		if (strchr(literal, *text))
			length += (size_t)sprintf(end, "%c", *text);
		else if (*text >= 'A' && *text <= 'Z')
			length += (size_t)sprintf(end, "!%c", *text - 'A' + 'a');
		else
			length += (size_t)sprintf(end, "=%02x", (unsigned char)*text);
	}
	name->text[least(length, CUT)] = '\0';
	return length <= CUT;
}

/* False if it had to be cut. */
static bool spell(const struct store *store, const char *key, struct gha_name *name)
{
	const char *directory = store->name + strlen(SCHEME);

	*name = (struct gha_name){ LEAD };
	return append_escaped(name, directory) && append_escaped(name, *directory ? "/" : "") &&
	       append_escaped(name, key);
}

static bool hex_digest(const char *text, char hex[2 * DIGEST_SIZE + 1], struct error *error)
{
	uint8_t digest[DIGEST_SIZE];

	if (!digest_of(text, strlen(text), digest, error))
		return false;
	digest_hex(digest, sizeof(digest), hex);
	return true;
}

bool gha_version_of(const struct store *store, struct gha_version *version, struct error *error)
{
	AUTO_FREE char *text = text_printf("cachepipe 1 %s", store->name + strlen(SCHEME));

	return hex_digest(text, version->text, error);
}

bool gha_stem(const struct store *store, const char *key, struct gha_name *stem, struct error *error)
{
	if (!spell(store, key, stem)) {
		stem->text[CUT] = '+';
		if (!hex_digest(key, stem->text + CUT + 1, error))
			return false;
	}
	memcpy(strchr(stem->text, '\0'), "~", sizeof("~"));
	return true;
}

struct gha_name gha_prefix(const struct store *store, const char *prefix)
{
	struct gha_name name;

	(void)spell(store, prefix, &name);
	return name;
}

bool gha_name_starts_with(const struct gha_name *name, const struct gha_name *start)
{
	return strncasecmp(name->text, start->text, strlen(start->text)) == 0;
}

bool gha_name_is_cut(const struct gha_name *name)
{
	return strchr(name->text, '+') != NULL;
}

void gha_key_in(const struct store *store, const struct gha_name *name, char key[KEY_LIMIT + 1])
{
	struct gha_name start = gha_prefix(store, "");
	const char *at = name->text + strnlen(name->text, strlen(start.text));

	for (; *at && *at != '~'; at++) {
		if (at[0] == '!' && at[1]) {
			*key++ = (char)(at[1] - 'a' + 'A');
			at++;
		} else if (at[0] == '=' && at[1] && at[2]) {
			*key++ = (char)strtoul((const char[]){ at[1], at[2], '\0' }, NULL, 16);
			at += 2;
		} else {
			*key++ = *at;
		}
	}
	*key = '\0';
}
