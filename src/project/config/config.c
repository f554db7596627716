#include "project/config/config.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/text/suggest.h"
#include "cachepipe/base/text/textfile.h"
#include "project/config/syntax.h"
#include "project/config/value.h"

struct reader {
	const char *title;
	bool is_presets;
	yaml_document_t *document; /* The one that is being read. */
	struct configs *configs;   /* Gets an item for each. */
	struct error *error;
};

bool config_blame(struct error *error, const char *title, unsigned line, const char *format, ...)
{
	char text[sizeof(error->message)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return fail(error, ERROR_USAGE, "%s:%u: %s", title, line, text);
}

static unsigned line_of(const yaml_node_t *node)
{
	return (unsigned)node->start_mark.line + 1;
}

#define blame(reader, node, ...)                                                                             \
	(config_blame((reader)->error, (reader)->title, line_of(node), __VA_ARGS__), error_false())

static yaml_node_t *node_at(struct reader *reader, int index)
{
	return yaml_document_get_node(reader->document, index);
}

/* Empty for a list or a mapping. */
static const char *text_of(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool is_null(const yaml_node_t *node)
{
	const char *text = text_of(node);

	return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
}

static bool add_value(struct reader *reader, const yaml_node_t *node, enum field field, const char *text,
		      struct spec *spec)
{
	struct error *error = reader->error;

	if (value_add(spec_rules[field].type, text, &spec->fields[field].values, error))
		return true;
	return error->kind == ERROR_USAGE &&
	       blame(reader, node, "%s: %s", spec_rules[field].key, error->message);
}

/* YAML makes one item of what was probably meant as several. Quotes say that it is one. */
static bool check_is_one_item(struct reader *reader, const yaml_node_t *node, enum field field)
{
	enum field_type type = spec_rules[field].type;
	const char *key = spec_rules[field].key, *text = text_of(node);
	yaml_scalar_style_t style = node->data.scalar.style;
	bool is_plain = style == YAML_PLAIN_SCALAR_STYLE;
	bool is_folded = style == YAML_FOLDED_SCALAR_STYLE ||
			 (is_plain && node->start_mark.line != node->end_mark.line);

	if (type == TYPE_VARIABLES || reader->is_presets || strstr(text, "$("))
		return true;
	if (is_folded && type != TYPE_COMMANDS && strchr(text, ' '))
		return blame(reader, node, "%s: these lines are joined into '%s' (put '- ' before each item)",
			     key, text);
	if (is_plain && (type == TYPE_COMMANDS ? strstr(text, ", ") : strchr(text, ',')))
		return blame(reader, node,
			     "%s: '%s' is one item, with a comma in it (write a list in [ ], or quote it)",
			     key, text);
	return true;
}

/* A block of text gives a list an item a line, as it does in a workflow's `path: |`. */
static bool read_block(struct reader *reader, const yaml_node_t *node, enum field field, struct spec *spec)
{
	AUTO_FREE char *copy = text_copy(text_of(node));

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		char *comment = spec_rules[field].type == TYPE_COMMANDS ? NULL : strstr(line, " #");

		if (comment)
			*comment = '\0';

		const char *item = textfile_trim(line);

		if (text_starts_with(item, "- "))
			return blame(reader, node,
				     "%s: '%s' is in a block of text (remove the '|', or the '- ')",
				     spec_rules[field].key, item);
		if (*item && *item != '#' && !add_value(reader, node, field, item, spec))
			return false;
	}
	return true;
}

static bool check_is_text(struct reader *reader, const yaml_node_t *node, enum field field)
{
	const char *key = spec_rules[field].key;

	if (node->type != YAML_SCALAR_NODE)
		return blame(reader, node, "%s: %s", key,
			     value_is_list(spec_rules[field].type)
				     ? "each item must be text (put one that holds ': ' in quotes)"
				     : "one value is needed, not several");
	if (strlen(text_of(node)) != node->data.scalar.length)
		return blame(reader, node, "%s: the text has a control character", key);
	return !is_null(node) || blame(reader, node, "%s: a value is missing", key);
}

static bool read_scalar(struct reader *reader, const yaml_node_t *node, enum field field, struct spec *spec)
{
	bool is_list = value_is_list(spec_rules[field].type);

	if (!check_is_text(reader, node, field) || (is_list && !check_is_one_item(reader, node, field)))
		return false;
	if (is_list && strchr(text_of(node), '\n'))
		return read_block(reader, node, field, spec);

	AUTO_FREE char *text = text_copy(text_of(node));

	return add_value(reader, node, field, textfile_trim(text), spec);
}

static bool read_settings(struct reader *reader, const yaml_node_t *node, enum field field, struct spec *spec)
{
	if (node->type != YAML_MAPPING_NODE)
		return blame(reader, node, "%s: write each variable as 'NAME: value'", spec_rules[field].key);
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     pair < node->data.mapping.pairs.top; pair++) {
		const yaml_node_t *name = node_at(reader, pair->key), *value = node_at(reader, pair->value);

		if (strchr(text_of(name), '='))
			return blame(reader, name, "%s: write each variable as 'NAME: value'",
				     spec_rules[field].key);
		if (!check_is_text(reader, value, field))
			return false;

		AUTO_FREE char *setting = text_printf("%s=%s", text_of(name), text_of(value));

		if (!add_value(reader, name, field, setting, spec))
			return false;
	}
	return true;
}

static bool read_value(struct reader *reader, const yaml_node_t *node, enum field field, struct spec *spec)
{
	bool is_list = value_is_list(spec_rules[field].type);

	if (is_list && is_null(node))
		return true;
	if (spec_rules[field].type == TYPE_SETTINGS)
		return read_settings(reader, node, field, spec);
	if (!is_list || node->type != YAML_SEQUENCE_NODE)
		return read_scalar(reader, node, field, spec);
	for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
		if (!read_scalar(reader, node_at(reader, *item), field, spec))
			return false;
	return true;
}

static bool fail_unknown_key(struct reader *reader, const yaml_node_t *node, unsigned place)
{
	static const char *const agents[] = { "store",       "fallback-store", "token",
					      "credentials", "endpoint",       "region" };
	static const char *const derived[] = { "key", "fallback", "fallbacks", "restore-keys" };
	const char *key = text_of(node);
	struct suggestion suggestion = { .typed = key, .length = strlen(key) };
	bool is_in_entry = place != IN_FILE_HEAD;

	for (size_t i = 0; i < COUNT_OF(agents); i++)
		if (strcmp(key, agents[i]) == 0)
			return blame(reader, node,
				     "unknown key '%s': this file names no store and no credential (use "
				     "CACHEPIPE_STORE and the other variables)",
				     key);
	for (size_t i = 0; i < COUNT_OF(derived); i++)
		if (strcmp(key, derived[i]) == 0)
			return blame(reader, node,
				     "unknown key '%s': keys are made from files, tools and env", key);
	if (strcmp(key, spec_rules[FIELD_ALSO_DETECT].key) == 0)
		return blame(reader, node, "'%s' belongs at the top, beside 'caches' (check the indentation)",
			     key);
	for (enum field field = 0; field < FIELD_COUNT; field++) {
		if (!(spec_rules[field].places & (IN_CACHE | IN_PRESET_USE)))
			continue;
		if (strcmp(key, spec_rules[field].key) == 0)
			return blame(reader, node,
				     is_in_entry
					     ? "'%s' cannot be combined with 'preset' (cachepipe plan --yaml "
					       "writes a preset out, to be edited)"
					     : "'%s' belongs in an item of the list 'caches' (check the "
					       "indentation)",
				     key);
		if (is_in_entry)
			suggest_consider(&suggestion, spec_rules[field].key);
	}
	if (!is_in_entry) {
		suggest_consider(&suggestion, "caches");
		suggest_consider(&suggestion, spec_rules[FIELD_ALSO_DETECT].key);
	}
	if (suggestion.best)
		return blame(reader, node, "unknown key '%s' (did you mean '%s'?)", key, suggestion.best);
	return blame(reader, node, "unknown key '%s' (see man cachepipe-config)", key);
}

static bool read_pair(struct reader *reader, const yaml_node_pair_t *pair, unsigned place, struct spec *spec)
{
	const yaml_node_t *key = node_at(reader, pair->key);

	for (enum field field = 0; field < FIELD_COUNT; field++) {
		struct setting *setting = &spec->fields[field];

		if (!(spec_rules[field].places & place) || strcmp(text_of(key), spec_rules[field].key) != 0)
			continue;
		if (setting->given)
			return blame(reader, key, "'%s' is given twice (does a '- ' belong before it?)",
				     text_of(key));
		setting->given = true;
		setting->line = reader->is_presets ? 0 : line_of(key);
		return read_value(reader, node_at(reader, pair->value), field, spec);
	}
	return fail_unknown_key(reader, key, place);
}

static unsigned place_of(struct reader *reader, const yaml_node_t *entry)
{
	if (reader->is_presets)
		return IN_PRESET_CACHE;
	for (const yaml_node_pair_t *pair = entry->data.mapping.pairs.start;
	     pair < entry->data.mapping.pairs.top; pair++)
		if (strcmp(text_of(node_at(reader, pair->key)), spec_rules[FIELD_PRESET].key) == 0)
			return IN_PRESET_USE;
	return IN_CACHE;
}

static bool names_a_path(const struct spec *spec)
{
	const struct strings *paths = spec_list(spec, FIELD_PATHS);

	for (size_t i = 0; i < paths->count; i++)
		if (paths->items[i][0] != '!')
			return true;
	return spec_text(spec, FIELD_MEMBER_PATHS) != NULL;
}

static bool check_entry(struct reader *reader, const yaml_node_t *entry, unsigned place,
			const struct spec *spec)
{
	bool needs_path = place == IN_CACHE || spec->fields[FIELD_PATHS].given;

	if (place == IN_CACHE && !spec_text(spec, FIELD_NAME))
		return blame(reader, entry, "this cache needs a 'name', or a 'preset'");
	if (needs_path && !names_a_path(spec))
		return blame(reader, entry, "this cache needs 'paths', with one that does not start with !");
	if (!spec_text(spec, FIELD_MEMBERS) != !spec_text(spec, FIELD_MEMBER_PATHS))
		return blame(reader, entry, "'members' and 'member-paths' need each other");
	if (place == IN_CACHE && !kind_merges(spec_kind(spec)) &&
	    (spec_text(spec, FIELD_ENTRIES) || spec_text(spec, FIELD_KEEP_UNUSED)))
		return blame(reader, entry,
			     "'entries' and 'keep-unused' need 'kind: downloads' or 'kind: results', since "
			     "other caches are restored whole");
	return true;
}

static bool read_entry(struct reader *reader, const yaml_node_t *entry, struct specs *caches)
{
	if (entry->type != YAML_MAPPING_NODE)
		return blame(reader, entry,
			     "a cache is written '- preset: NAME', or '- name: NAME' with its 'paths' below");
	if (caches->count == SPEC_MOST_CACHES)
		return blame(reader, entry, "more than %d caches", SPEC_MOST_CACHES);

	struct spec *spec = array_add(caches);
	unsigned place = place_of(reader, entry);

	spec->line = line_of(entry);
	for (const yaml_node_pair_t *pair = entry->data.mapping.pairs.start;
	     pair < entry->data.mapping.pairs.top; pair++)
		if (!read_pair(reader, pair, place, spec))
			return false;
	return check_entry(reader, entry, place, spec);
}

static bool read_root(struct reader *reader, const yaml_node_t *root, struct config *config)
{
	const yaml_node_t *list = NULL;

	if (root->type != YAML_MAPPING_NODE)
		return blame(reader, root, "the file must start with 'caches:'");
	for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
	     pair < root->data.mapping.pairs.top; pair++) {
		const yaml_node_t *key = node_at(reader, pair->key);

		if (strcmp(text_of(key), "caches") != 0) {
			if (!read_pair(reader, pair, reader->is_presets ? IN_PRESET_HEAD : IN_FILE_HEAD,
				       &config->head))
				return false;
		} else if (list) {
			return blame(reader, key, "'caches' is given twice");
		} else {
			list = node_at(reader, pair->value);
		}
	}
	if ((!list || is_null(list)) && spec_switch(&config->head, FIELD_ALSO_DETECT, false))
		return true;
	if (!list || list->type != YAML_SEQUENCE_NODE)
		return blame(reader, list ? list : root,
			     "'caches' must be a list, with '- ' before each cache");
	for (const int *item = list->data.sequence.items.start; item < list->data.sequence.items.top; item++)
		if (!read_entry(reader, node_at(reader, *item), &config->caches))
			return false;
	return true;
}

static bool add_document(void *context, yaml_document_t *document)
{
	struct reader *reader = context;
	struct configs *configs = reader->configs;
	const yaml_node_t *root = yaml_document_get_root_node(document);

	reader->document = document;
	if (is_null(root))
		return true;
	if (configs->count > 0 && !reader->is_presets)
		return blame(reader, root, "a second document starts here (remove the '---')");
	return read_root(reader, root, array_add(configs));
}

bool config_parse(const char *title, const uint8_t *data, size_t size, struct config *config,
		  struct error *error)
{
	struct configs documents = { 0 };
	struct reader reader = { .title = title, .configs = &documents, .error = error };
	bool ok = syntax_read(title, data, size, add_document, &reader, error);

	if (ok && documents.count == 0)
		ok = config_blame(
			error, title, 1,
			"the file is empty (list the 'caches', or remove it to have them detected)");
	*config = documents.count > 0 ? documents.items[0] : (struct config){ 0 };
	free(documents.items);
	return ok;
}

bool config_parse_presets(const char *text, struct configs *presets, struct error *error)
{
	struct reader reader = {
		.title = "presets.yml", .is_presets = true, .configs = presets, .error = error
	};

	return syntax_read(reader.title, (const uint8_t *)text, strlen(text), add_document, &reader, error);
}

void config_free(struct config *config)
{
	spec_free(&config->head);
	specs_free(&config->caches);
}

void configs_free(struct configs *configs)
{
	for (size_t i = 0; i < configs->count; i++)
		config_free(&configs->items[i]);
	free(configs->items);
}
