#include "project/config/spec.h"

#include <stdlib.h>
#include <string.h>

#define ANY_CACHE (IN_CACHE | IN_PRESET_CACHE)
#define ANY_ENTRY (ANY_CACHE | IN_PRESET_USE)

const struct field_rule spec_rules[FIELD_COUNT] = {
	[FIELD_NAME] = { "name", TYPE_NAME, ANY_ENTRY },
	[FIELD_PRESET] = { "preset", TYPE_TEXT, IN_PRESET_USE | IN_PRESET_HEAD },
	[FIELD_DIRECTORY] = { "directory", TYPE_DIRECTORY, IN_CACHE | IN_PRESET_USE },
	[FIELD_KIND] = { "kind", TYPE_KIND, ANY_CACHE },
	[FIELD_PATHS] = { "paths", TYPE_PATHS, ANY_ENTRY },
	[FIELD_EXCLUDE] = { "exclude", TYPE_PATHS, ANY_ENTRY },
	[FIELD_MEMBERS] = { "members", TYPE_TEXT, ANY_CACHE },
	[FIELD_MEMBER_PATHS] = { "member-paths", TYPE_LIST, ANY_CACHE },
	[FIELD_FOUND_BY] = { "found-by", TYPE_TEXT, ANY_CACHE },
	[FIELD_ENTRIES] = { "entries", TYPE_ENTRIES, ANY_CACHE },
	[FIELD_KEEP_UNUSED] = { "keep-unused", TYPE_RETENTION, ANY_ENTRY },
	[FIELD_FILES] = { "files", TYPE_LIST, ANY_ENTRY },
	[FIELD_OPTIONAL_FILES] = { "optional-files", TYPE_LIST, ANY_ENTRY },
	[FIELD_SAME_FILES] = { "same-files", TYPE_SWITCH, ANY_CACHE },
	[FIELD_CONFIG_FILES] = { "config-files", TYPE_PATHS, ANY_ENTRY },
	[FIELD_TOOLS] = { "tools", TYPE_COMMANDS, ANY_ENTRY },
	[FIELD_OPTIONAL_TOOLS] = { "optional-tools", TYPE_COMMANDS, ANY_ENTRY },
	[FIELD_ENV] = { "env", TYPE_VARIABLES, ANY_ENTRY },
	[FIELD_SYSTEM] = { "system", TYPE_SWITCH, ANY_CACHE },
	[FIELD_PROCESSOR] = { "processor", TYPE_SWITCH, ANY_CACHE },
	[FIELD_SOURCES] = { "sources", TYPE_LIST, ANY_ENTRY },
	[FIELD_CLEAN] = { "clean", TYPE_SWITCH, ANY_CACHE },
	[FIELD_RELOCATABLE] = { "relocatable", TYPE_SWITCH, ANY_CACHE },
	[FIELD_FRESH_EVERY] = { "fresh-every", TYPE_TIME, ANY_ENTRY },
	[FIELD_SET_ENV] = { "set-env", TYPE_SETTINGS, ANY_ENTRY },
	[FIELD_CREDENTIAL_FILES] = { "credential-files", TYPE_PATHS, ANY_ENTRY },
	[FIELD_INSTALL] = { "install", TYPE_LIST, ANY_CACHE },
	[FIELD_INSTALL_OPTIONS] = { "install-options", TYPE_LIST, ANY_CACHE },
	[FIELD_BUILT_IN] = { "built-in", TYPE_BUILT_IN, ANY_CACHE },
	[FIELD_SHARED] = { "shared", TYPE_SWITCH, IN_PRESET_CACHE },
	[FIELD_GUESSED] = { "guessed", TYPE_SWITCH, IN_PRESET_CACHE },
	[FIELD_TAKES_PATHS] = { "takes-paths", TYPE_SWITCH, IN_PRESET_CACHE },
	[FIELD_REUSED_AS] = { "reused-as", TYPE_KIND, IN_PRESET_CACHE },
	[FIELD_DELETED_BY] = { "deleted-by", TYPE_LIST, IN_PRESET_CACHE },
	[FIELD_IF_FILE] = { "if-file", TYPE_LIST, IN_PRESET_CACHE },
	[FIELD_IF_TEXT] = { "if-text", TYPE_LIST, IN_PRESET_CACHE | IN_PRESET_HEAD },
	[FIELD_IF_LINE] = { "if-line", TYPE_TEXT, IN_PRESET_CACHE | IN_PRESET_HEAD },
	[FIELD_OR_COMMAND] = { "or-command", TYPE_LIST, IN_PRESET_CACHE },
	[FIELD_DETECT] = { "detect", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_DETECT_TOP] = { "detect-top", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_OR_FILE] = { "or-file", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_UNLESS] = { "unless", TYPE_LIST, IN_PRESET_CACHE | IN_PRESET_HEAD },
	[FIELD_OR_NAMED_IN] = { "or-named-in", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_NAMED_BY] = { "named-by", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_ALSO_DETECT] = { "detect", TYPE_SWITCH, IN_FILE_HEAD },
};

const char *const plan_kinds[KIND_COUNT] = {
	[KIND_DOWNLOADS] = "downloads",
	[KIND_RESULTS] = "results",
	[KIND_INSTALLED] = "installed",
	[KIND_OUTPUTS] = "outputs",
};

const char *spec_text(const struct spec *spec, enum field field)
{
	const struct strings *values = spec_list(spec, field);

	return values->count > 0 ? values->items[0] : NULL;
}

bool spec_switch(const struct spec *spec, enum field field, bool otherwise)
{
	const char *text = spec_text(spec, field);

	return text ? strcmp(text, "true") == 0 : otherwise;
}

const char *spec_directory(const struct spec *spec)
{
	const char *directory = spec_text(spec, FIELD_DIRECTORY);

	return directory ? directory : ".";
}

enum kind spec_kind(const struct spec *spec)
{
	const char *named = spec_text(spec, FIELD_KIND);
	bool has_files = spec_text(spec, FIELD_FILES) || spec_text(spec, FIELD_OPTIONAL_FILES);

	for (enum kind kind = 0; named && kind < KIND_COUNT; kind++)
		if (strcmp(named, plan_kinds[kind]) == 0)
			return kind;
	return has_files && !spec_text(spec, FIELD_SOURCES) ? KIND_DOWNLOADS : KIND_OUTPUTS;
}

const char *spec_retention(const struct spec *spec)
{
	const char *entries = spec_text(spec, FIELD_ENTRIES), *given = spec_text(spec, FIELD_KEEP_UNUSED);

	if (!kind_merges(spec_kind(spec)) || (entries && strcmp(entries, "none") == 0))
		return NULL;
	if (given)
		return strcmp(given, "forever") == 0 ? NULL : given;
	if (!entries)
		return NULL;
	return spec_kind(spec) == KIND_DOWNLOADS ? "7d" : "5 saves";
}

void spec_set(struct spec *spec, enum field field, const char *text)
{
	struct strings values = { 0 };

	strings_add(&values, text);
	strings_free(&spec->fields[field].values);
	spec->fields[field].values = values;
	spec->fields[field].given = true;
}

void spec_append(struct spec *spec, enum field field, const struct setting *from)
{
	struct setting *to = &spec->fields[field];

	if (!from->given)
		return;
	to->given = true;
	to->line = from->line;
	for (size_t i = 0; i < from->values.count; i++)
		strings_add_once(&to->values, from->values.items[i]);
}

void spec_free(struct spec *spec)
{
	for (enum field field = 0; field < FIELD_COUNT; field++)
		strings_free(&spec->fields[field].values);
	strings_free(&spec->groups);
	strings_free(&spec->causes);
}

void specs_free(struct specs *specs)
{
	for (size_t i = 0; i < specs->count; i++)
		spec_free(&specs->items[i]);
	free(specs->items);
	*specs = (struct specs){ 0 };
}
