#include "cachepipe/key/key.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/textfile.h"
#include "key/hash.h"

struct expansion {
	const char *directory;
	const struct cancel *cancel;
	struct buffer key;
};

bool key_is_location(const char *argument)
{
	static const char *const schemes[] = { "http://", "https://", "s3://", "file://" };

	for (size_t i = 0; i < COUNT_OF(schemes); i++)
		if (strncasecmp(argument, schemes[i], strlen(schemes[i])) == 0)
			return true;
	return strcmp(argument, "-") == 0;
}

/* The first of `stops` that no backslash quotes, or the end. */
static char *find_unquoted(char *text, const char *stops)
{
	while (*text && !strchr(stops, *text))
		text += text[0] == '\\' && text[1] ? 2 : 1;
	return text;
}

static bool append(struct expansion *expansion, const char *text, struct error *error)
{
	return buffer_append(&expansion->key, text, strlen(text)) || fail_memory(error);
}

static bool has_control(const char *text)
{
	while (*text && !iscntrl((unsigned char)*text))
		text++;
	return *text != '\0';
}

static bool expand_system(struct expansion *expansion, bool os, struct error *error)
{
	struct utsname system;

	if (uname(&system) != 0)
		return fail_errno(error, "cannot tell what system this is");
	for (char *letter = system.sysname; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return append(expansion, os ? system.sysname : system.machine, error);
}

static bool expand_variable(struct expansion *expansion, const char *name, struct error *error)
{
	const char *value = getenv(name);

	if (!*name)
		return fail(error, ERROR_USAGE, "{env:} needs the name of a variable");

	/* CI systems set what does not apply to nothing, which would give unlike jobs one key. */
	if (!value || !*value)
		return fail(error, ERROR_USAGE, "cannot expand {env:%s}: the variable is %s", name,
			    value ? "empty" : "not set");
	if (has_control(value))
		return fail(error, ERROR_USAGE,
			    "cannot expand {env:%s}: the value has a control character, such as a newline",
			    name);
	return append(expansion, value, error);
}

static bool split_globs(char *list, struct strings *globs, struct error *error)
{
	for (bool more = true; more;) {
		char *comma = find_unquoted(list, ",");

		more = *comma != '\0';
		*comma = '\0';

		const char *glob = textfile_trim(list);

		if (!*glob)
			return fail(error, ERROR_USAGE,
				    "{hash:...} has an empty glob (write {hash:GLOB} or {hash:GLOB,GLOB})");
		if (!strings_add(globs, glob))
			return fail_memory(error);
		list = comma + 1;
	}
	return true;
}

static bool expand_hash(struct expansion *expansion, char *list, struct error *error)
{
	struct strings globs = { 0 };
	char hash[KEY_HASH_LENGTH + 1];
	bool ok = split_globs(list, &globs, error) &&
		  key_hash(&globs, expansion->directory, expansion->cancel, hash, error) &&
		  append(expansion, hash, error);

	strings_free(&globs);
	return ok;
}

/* Expands the placeholder that `*rest` starts with, and steps over it. */
static bool expand_placeholder(struct expansion *expansion, char **rest, struct error *error)
{
	char *name = *rest + 1;
	char *end = find_unquoted(name, "{}");

	if (*end == '{')
		return fail(error, ERROR_USAGE,
			    "braces do not nest in the key's '%s' (list globs with commas, and write {{ for "
			    "a brace)",
			    *rest);
	if (!*end)
		return fail(error, ERROR_USAGE, "the key's '%s' has no closing brace (write {{ for a brace)",
			    *rest);
	*end = '\0';
	*rest = end + 1;
	if (strcmp(name, "os") == 0 || strcmp(name, "arch") == 0)
		return expand_system(expansion, *name == 'o', error);
	if (text_starts_with(name, "env:"))
		return expand_variable(expansion, name + strlen("env:"), error);
	if (text_starts_with(name, "hash:"))
		return expand_hash(expansion, name + strlen("hash:"), error);
	return fail(error, ERROR_USAGE,
		    "unknown placeholder {%s} in the key (use {os}, {arch}, {env:NAME}, {hash:GLOB}, or {{ "
		    "for a brace)",
		    name);
}

static bool expand(struct expansion *expansion, char *rest, struct error *error)
{
	while (*rest) {
		bool doubled = (*rest == '{' || *rest == '}') && rest[1] == *rest;

		if (*rest == '{' && !doubled) {
			if (!expand_placeholder(expansion, &rest, error))
				return false;
			continue;
		}
		if (!buffer_append(&expansion->key, rest, 1))
			return fail_memory(error);
		rest += 1 + doubled;
	}
	return true;
}

static bool check_key(const struct buffer *key, struct error *error)
{
	if (key->size == 0)
		return fail(error, ERROR_USAGE, "the key is empty");
	if (key->size > KEY_LIMIT)
		return fail(error, ERROR_USAGE, "the key is %zu bytes long, and the most is %d", key->size,
			    KEY_LIMIT);
	if (has_control(buffer_text(key)))
		return fail(error, ERROR_USAGE, "the key '%s' has a control character", buffer_text(key));
	return true;
}

char *key_expand(const char *template, const char *directory, const struct cancel *cancel,
		 struct error *error)
{
	struct expansion expansion = { .directory = directory, .cancel = cancel };
	char *copy = strdup(template);
	bool ok = copy ? expand(&expansion, copy, error) && check_key(&expansion.key, error)
		       : fail_memory(error);

	free(copy);
	if (!ok)
		buffer_free(&expansion.key);
	return (char *)expansion.key.data;
}
