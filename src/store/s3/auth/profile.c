/*
 * The files are INI as Python's configparser reads it, with the other SDKs' comments after a value:
 *
 *	[profile ci]              ; a section
 *	region = eu-west-1        # a setting
 *	s3 =
 *	  addressing_style = path # nested, being indented under a setting that has no value
 */
#include "store/s3/auth/profile.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/text/textfile.h"

/* A section's or a parent's name is copied into each setting under it, so its length is limited. */
#define LONGEST_NAME 256

struct profile_setting {
	enum profile_file file;
	char *services; /* The name of its services section; NULL in the profile itself. */
	char *name;
	char *value;
};

struct parser {
	struct profile *profile;
	enum profile_file file;
	const char *path;
	size_t line;

	bool in_section, wanted;
	const char *services;

	/* The last setting that was not nested, if this section has had one. */
	const char *parent;
	size_t parent_indent;
	bool parent_has_value;
};

static bool refuse(const struct parser *parser, const char *why, struct error *error)
{
	return fail(error, ERROR_FAILED, "cannot read %s: line %zu %s", parser->path, parser->line, why);
}

static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || (*text != '"' && *text != '\'') || text[length - 1] != *text)
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static char *strip_comment(char *text)
{
	char *mark = strpbrk(text, "#;");

	while (mark && (mark == text || !isblank((unsigned char)mark[-1])))
		mark = strpbrk(mark + 1, "#;");
	if (mark)
		*mark = '\0';
	return textfile_trim(text);
}

/* The NAME of "`kind` NAME", or NULL. */
static char *name_after(char *title, const char *kind)
{
	size_t length = strlen(kind);

	if (!text_starts_with(title, kind) || !isblank((unsigned char)title[length]))
		return NULL;
	return unquote(textfile_trim(title + length));
}

static bool parse_section(struct parser *parser, char *line, struct error *error)
{
	char *end = strchr(line, ']');

	if (!end)
		return refuse(parser, "has no closing ]", error);
	*end = '\0';

	char *title = textfile_trim(line + 1);
	const char *name = title;

	if (parser->file == PROFILE_CONFIG) {
		name = strcmp(title, "default") == 0 ? title : name_after(title, "profile");
		parser->services = name_after(title, "services");
	}
	if (parser->services && strlen(parser->services) > LONGEST_NAME)
		return refuse(parser, "names a section that is too long", error);
	parser->in_section = true;
	parser->wanted = name && strcmp(name, parser->profile->name) == 0;
	parser->profile->exists |= parser->wanted;
	parser->parent = NULL;
	return true;
}

static void free_setting(struct profile_setting *setting)
{
	explicit_bzero(setting->value, strlen(setting->value));
	free(setting->value);
	free(setting->name);
	free(setting->services);
}

static void keep(struct parser *parser, const char *parent, const char *name, const char *value)
{
	*array_add(parser->profile) = (struct profile_setting){
		.file = parser->file,
		.services = parser->services ? text_copy(parser->services) : NULL,
		.name = parent ? text_printf("%.*s.%s", LONGEST_NAME, parent, name) : text_copy(name),
		.value = text_copy(value),
	};
}

static bool parse_setting(struct parser *parser, char *line, size_t indent, struct error *error)
{
	bool indented = parser->parent && indent > parser->parent_indent;
	bool nested = indented && !parser->parent_has_value;
	char *separator = strpbrk(line, "=:");

	/* A value may run on over indented lines, but none of ours can. */
	if (!separator && indented && !parser->wanted)
		return true;
	if (!separator || separator == line)
		return refuse(parser, "is not a [section], a name = value, or a comment", error);
	if (!parser->in_section)
		return refuse(parser, "comes before any section, such as [default]", error);
	*separator = '\0';

	char *name = textfile_trim(line);

	for (char *letter = name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);

	/* A command line has quotes and comments of its own. */
	bool is_command = strcmp(name, "credential_process") == 0;
	const char *value = is_command ? textfile_trim(separator + 1) : unquote(strip_comment(separator + 1));

	if (!nested) {
		parser->parent = name;
		parser->parent_indent = indent;
		parser->parent_has_value = *value != '\0';
	}
	if (parser->wanted || parser->services)
		keep(parser, nested ? parser->parent : NULL, name, value);
	return true;
}

/* Lines end in LF, CR LF or CR. */
static char *take_line(char **rest)
{
	char *line = *rest;
	char *end = line + strcspn(line, "\r\n");

	*rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
	*end = '\0';
	return line;
}

bool profile_parse(struct profile *profile, enum profile_file file, const char *path, char *text, size_t size,
		   struct error *error)
{
	struct parser parser = { .profile = profile, .file = file, .path = path };
	size_t length = strlen(text);
	bool ok = true;

	if (text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff") ||
	    (length < size && length < 2))
		return fail(error, ERROR_FAILED, "cannot read %s: it is in UTF-16 (save it as UTF-8)", path);
	if (length < size)
		return fail(error, ERROR_FAILED, "cannot read %s: it has a NUL byte, so it is not text",
			    path);
	for (char *rest = text; ok && rest;) {
		/* Files that were joined with cat have a byte order mark in the middle. */
		char *raw = textfile_start(take_line(&rest));
		char *line = textfile_trim(raw);

		parser.line++;
		if (*line == '[')
			ok = parse_section(&parser, line, error);
		else if (*line && *line != '#' && *line != ';')
			ok = parse_setting(&parser, line, (size_t)(line - raw), error);
	}
	return ok;
}

static const char *find(const struct profile *profile, enum profile_file file, const char *services,
			const char *name)
{
	for (size_t i = profile->count; i-- > 0;) {
		const struct profile_setting *setting = &profile->items[i];
		bool same_section = services && setting->services ? strcmp(services, setting->services) == 0
								  : services == setting->services;

		if (setting->file == file && same_section && strcmp(setting->name, name) == 0)
			return *setting->value ? setting->value : NULL;
	}
	return NULL;
}

const char *profile_get_from(const struct profile *profile, enum profile_file file, const char *name)
{
	const char *services = strchr(name, '.') ? find(profile, file, NULL, "services") : NULL;
	const char *value = services ? find(profile, file, services, name) : NULL;

	return value ? value : find(profile, file, NULL, name);
}

const char *profile_get(const struct profile *profile, const char *name)
{
	const char *value = profile_get_from(profile, PROFILE_CREDENTIALS, name);

	return value ? value : profile_get_from(profile, PROFILE_CONFIG, name);
}

void profile_free(struct profile *profile)
{
	for (size_t i = 0; i < profile->count; i++)
		free_setting(&profile->items[i]);
	free(profile->items);
	*profile = (struct profile){ .name = profile->name };
}
