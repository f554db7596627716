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
	[FIELD_MEMBERS] = { "members", TYPE_TEXT, ANY_CACHE },
	[FIELD_MEMBER_PATHS] = { "member-paths", TYPE_LIST, ANY_CACHE },
	[FIELD_FILES] = { "files", TYPE_LIST, ANY_ENTRY },
	[FIELD_OPTIONAL_FILES] = { "optional-files", TYPE_LIST, ANY_ENTRY },
	[FIELD_SAME_FILES] = { "same-files", TYPE_SWITCH, ANY_CACHE },
	[FIELD_TOOLS] = { "tools", TYPE_COMMANDS, ANY_ENTRY },
	[FIELD_OPTIONAL_TOOLS] = { "optional-tools", TYPE_COMMANDS, ANY_ENTRY },
	[FIELD_ENV] = { "env", TYPE_LIST, ANY_ENTRY },
	[FIELD_SOURCES] = { "sources", TYPE_LIST, ANY_ENTRY },
	[FIELD_CLEAN] = { "clean", TYPE_SWITCH, ANY_CACHE },
	[FIELD_RELOCATABLE] = { "relocatable", TYPE_SWITCH, ANY_CACHE },
	[FIELD_FRESH_EVERY] = { "fresh-every", TYPE_TIME, ANY_ENTRY },
	[FIELD_SHARED] = { "shared", TYPE_SWITCH, IN_PRESET_CACHE },
	[FIELD_GUESSED] = { "guessed", TYPE_SWITCH, IN_PRESET_CACHE },
	[FIELD_IF_FILE] = { "if-file", TYPE_LIST, IN_PRESET_CACHE },
	[FIELD_IF_TEXT] = { "if-text", TYPE_LIST, IN_PRESET_CACHE | IN_PRESET_HEAD },
	[FIELD_DETECT] = { "detect", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_DETECT_TOP] = { "detect-top", TYPE_LIST, IN_PRESET_HEAD },
	[FIELD_UNLESS] = { "unless", TYPE_LIST, IN_PRESET_CACHE | IN_PRESET_HEAD },
	[FIELD_OR_NAMED_IN] = { "or-named-in", TYPE_LIST, IN_PRESET_HEAD },
};

const char *const spec_kinds[KIND_COUNT] = {
	[KIND_DOWNLOADS] = "downloads",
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
		if (strcmp(named, spec_kinds[kind]) == 0)
			return kind;
	return has_files && !spec_text(spec, FIELD_SOURCES) ? KIND_DOWNLOADS : KIND_OUTPUTS;
}

bool spec_set(struct spec *spec, enum field field, const char *text)
{
	struct strings values = { 0 };

	if (!strings_add(&values, text)) {
		strings_free(&values);
		return false;
	}
	strings_free(&spec->fields[field].values);
	spec->fields[field].values = values;
	spec->fields[field].given = true;
	return true;
}

bool spec_append(struct spec *spec, enum field field, const struct setting *from)
{
	struct setting *to = &spec->fields[field];

	if (!from->given)
		return true;
	to->given = true;
	to->line = from->line;
	for (size_t i = 0; i < from->values.count; i++)
		if (!spec_add_once(&to->values, from->values.items[i]))
			return false;
	return true;
}

bool spec_list_has(const struct strings *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], text) == 0)
			return true;
	return false;
}

bool spec_add_once(struct strings *list, const char *text)
{
	return spec_list_has(list, text) || strings_add(list, text);
}

struct spec *specs_add(struct specs *specs)
{
	if (!array_grow(specs))
		return NULL;
	specs->items[specs->count] = (struct spec){ 0 };
	return &specs->items[specs->count++];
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
