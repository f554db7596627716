#include "cachepipe/key/key.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/text/suggest.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/key/hash.h"

struct expansion {
	struct key_context *context;
	size_t base;    /* Which of the revision's bases {base-branch} stands for. */
	bool used_base; /* Whether the template has it. */
	struct buffer key;
};

/* The first of `stops` that no backslash quotes, or the end. */
static char *find_unquoted(char *text, const char *stops)
{
	while (*text && !strchr(stops, *text))
		text += text[0] == '\\' && text[1] ? 2 : 1;
	return text;
}

static void append(struct expansion *expansion, const char *text)
{
	buffer_add(&expansion->key, text, strlen(text));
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
	append(expansion, os ? system.sysname : system.machine);
	return true;
}

static bool expand_os(struct expansion *expansion, struct error *error)
{
	return expand_system(expansion, true, error);
}

static bool expand_arch(struct expansion *expansion, struct error *error)
{
	return expand_system(expansion, false, error);
}

static bool expand_paths(struct expansion *expansion, struct error *error)
{
	const struct key_context *context = expansion->context;
	char hash[KEY_HASH_LENGTH + 1];

	if (!context->paths || context->paths->count == 0)
		return fail(error, ERROR_USAGE, "cannot expand {paths}: no PATH was given");
	if (!key_hash_paths(context, hash, error))
		return false;
	append(expansion, hash);
	return true;
}

static bool expand_workspace(struct expansion *expansion, struct error *error)
{
	char hash[KEY_HASH_LENGTH + 1];

	if (!key_hash_workspace(expansion->context, hash, error))
		return false;
	append(expansion, hash);
	return true;
}

static bool find_revision(struct key_context *context, struct error *error)
{
	bool is_known = context->revision.base_count > 0;

	return is_known || revision_find(&context->revision, context->directory, context->cancel, error);
}

static bool fail_unnamed(const struct revision *revision, const char *placeholder, struct error *error)
{
	return fail(error, ERROR_USAGE, "cannot expand {%s}: no CI variable names it, and git cannot (%s)",
		    placeholder, revision->git_failure);
}

static bool expand_branch(struct expansion *expansion, struct error *error)
{
	const struct revision *revision = &expansion->context->revision;

	if (!find_revision(expansion->context, error))
		return false;
	if (!revision->branch.name)
		return fail_unnamed(revision, "branch", error);
	append(expansion, revision->branch.token);
	return true;
}

static bool expand_base_branch(struct expansion *expansion, struct error *error)
{
	if (!find_revision(expansion->context, error))
		return false;
	expansion->used_base = true;
	append(expansion, expansion->context->revision.bases[expansion->base].token);
	return true;
}

static bool expand_commit(struct expansion *expansion, struct error *error)
{
	const struct revision *revision = &expansion->context->revision;

	if (!find_revision(expansion->context, error))
		return false;
	if (!revision->commit)
		return fail_unnamed(revision, "commit", error);
	append(expansion, revision->commit);
	return true;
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
	append(expansion, value);
	return true;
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
		strings_add(globs, glob);
		list = comma + 1;
	}
	return true;
}

static bool expand_hash(struct expansion *expansion, char *list, bool optional, struct error *error)
{
	CLEANUP(strings_free) struct strings globs = { 0 };
	char hash[KEY_HASH_LENGTH + 1];

	if (!split_globs(list, &globs, error) ||
	    !key_hash_files(&globs, optional, expansion->context, hash, error))
		return false;
	append(expansion, hash);
	return true;
}

/* Those that take no argument. */
static const struct placeholder {
	const char *name;
	bool (*expand)(struct expansion *expansion, struct error *error);
} placeholders[] = {
	{ "os", expand_os },         { "arch", expand_arch },
	{ "paths", expand_paths },   { "workspace", expand_workspace },
	{ "branch", expand_branch }, { "base-branch", expand_base_branch },
	{ "commit", expand_commit },
};

static bool expand_named(struct expansion *expansion, char *name, struct error *error)
{
	struct suggestion suggestion = { .typed = name, .length = strlen(name) };

	if (text_starts_with(name, "env:"))
		return expand_variable(expansion, name + strlen("env:"), error);
	if (text_starts_with(name, "hash:"))
		return expand_hash(expansion, name + strlen("hash:"), false, error);
	if (text_starts_with(name, "hash?:"))
		return expand_hash(expansion, name + strlen("hash?:"), true, error);
	for (size_t i = 0; i < COUNT_OF(placeholders); i++) {
		if (strcmp(name, placeholders[i].name) == 0)
			return placeholders[i].expand(expansion, error);
		suggest_consider(&suggestion, placeholders[i].name);
	}
	if (suggestion.best)
		return fail(error, ERROR_USAGE, "unknown placeholder {%s} in the key (did you mean {%s}?)",
			    name, suggestion.best);
	return fail(
		error, ERROR_USAGE,
		"unknown placeholder {%s} in the key (use {os}, {arch}, {env:NAME}, {hash:GLOB}, {paths}, "
		"{workspace}, {branch}, {base-branch}, {commit}, or {{ for a brace)",
		name);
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
	return expand_named(expansion, name, error);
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
		buffer_add(&expansion->key, rest, 1);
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

/* Returns the key, which is the caller's. */
static char *expand_template(struct expansion *expansion, const char *template, struct error *error)
{
	AUTO_FREE char *copy = text_copy(template);

	if (!expand(expansion, copy, error) || !check_key(&expansion->key, error))
		buffer_free(&expansion->key);
	return (char *)expansion->key.data;
}

char *key_expand(const char *template, struct key_context *context, struct error *error)
{
	return expand_template(&(struct expansion){ .context = context }, template, error);
}

bool key_expand_fallback(const char *template, struct key_context *context, struct strings *prefixes,
			 struct error *error)
{
	for (size_t base = 0;; base++) {
		struct expansion expansion = { .context = context, .base = base };
		char *prefix = expand_template(&expansion, template, error);

		if (!prefix)
			return false;
		*array_add(prefixes) = prefix;
		if (!expansion.used_base || base + 1 == context->revision.base_count)
			return true;
	}
}

void key_context_free(struct key_context *context)
{
	revision_free(&context->revision);
}
