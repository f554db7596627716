/* Writing a plan's specs back as YAML. */
#include <string.h>
#include <yaml.h>

#include "cachepipe/project/plan.h"
#include "project/config/spec.h"
#include "project/config/value.h"

/* Longer lists get a line for each item. */
#define LONGEST_INLINE_LIST 70

/* Each `add_` function returns its node, or 0 if memory ran out or a text is not UTF-8. */
static int add_text(yaml_document_t *document, const char *text)
{
	bool needs_quotes =
		!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 || strchr(text, ',');

	return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
					needs_quotes ? YAML_SINGLE_QUOTED_SCALAR_STYLE
						     : YAML_ANY_SCALAR_STYLE);
}

static int add_list(yaml_document_t *document, const struct strings *values)
{
	size_t length = 0;

	for (size_t i = 0; i < values->count; i++)
		length += strlen(values->items[i]) + 2;

	int list = yaml_document_add_sequence(document, NULL,
					      length > LONGEST_INLINE_LIST ? YAML_BLOCK_SEQUENCE_STYLE
									   : YAML_FLOW_SEQUENCE_STYLE);

	for (size_t i = 0; list && i < values->count; i++) {
		int item = add_text(document, values->items[i]);

		if (!item || !yaml_document_append_sequence_item(document, list, item))
			return 0;
	}
	return list;
}

static bool put_pair(yaml_document_t *document, int mapping, const char *key, int value)
{
	int name = value ? add_text(document, key) : 0;

	return name && yaml_document_append_mapping_pair(document, mapping, name, value);
}

static int add_settings(yaml_document_t *document, const struct strings *settings)
{
	int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);

	for (size_t i = 0; mapping && i < settings->count; i++) {
		const char *setting = settings->items[i];
		AUTO_FREE char *name = text_copy_part(setting, strcspn(setting, "="));

		if (!put_pair(document, mapping, name, add_text(document, setting + strlen(name) + 1)))
			return 0;
	}
	return mapping;
}

static int add_value(yaml_document_t *document, const struct spec *spec, enum field field)
{
	if (spec_rules[field].type == TYPE_SETTINGS)
		return add_settings(document, spec_list(spec, field));
	if (value_is_list(spec_rules[field].type))
		return add_list(document, spec_list(spec, field));
	return add_text(document, spec_text(spec, field));
}

static int add_spec(yaml_document_t *document, const struct spec *spec)
{
	int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);

	for (enum field field = 0; mapping && field < FIELD_COUNT; field++) {
		const struct field_rule *rule = &spec_rules[field];

		if (!(rule->places & IN_CACHE) || (!spec->fields[field].given && !spec_text(spec, field)))
			continue;
		if (!put_pair(document, mapping, rule->key, add_value(document, spec, field)))
			return 0;
	}
	return mapping;
}

static bool fill(yaml_document_t *document, const struct plan *plan)
{
	int root = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
	int list = root ? yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE) : 0;

	for (size_t i = 0; list && i < plan->count; i++) {
		if (plan->items[i].state != PLANNED_READY && plan->items[i].state != PLANNED_FAILED)
			continue;

		int item = add_spec(document, plan->items[i].spec);

		if (!item || !yaml_document_append_sequence_item(document, list, item))
			return false;
	}
	return put_pair(document, root, "caches", list);
}

static int append(void *text, unsigned char *data, size_t size)
{
	return buffer_append(text, data, size);
}

bool plan_write_yaml(const struct plan *plan, struct buffer *text, struct error *error)
{
	yaml_emitter_t emitter;
	yaml_document_t document;

	if (!yaml_emitter_initialize(&emitter))
		return fail_memory(error);
	yaml_emitter_set_output(&emitter, append, text);
	yaml_emitter_set_unicode(&emitter, 1);
	yaml_emitter_set_width(&emitter, -1);

	bool ok = yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);

	if (ok && !fill(&document, plan)) {
		yaml_document_delete(&document);
		ok = false;
	}

	/* Dumping deletes the document, even if it fails. */
	ok = ok && yaml_emitter_dump(&emitter, &document) && yaml_emitter_close(&emitter);
	yaml_emitter_delete(&emitter);
	return ok || fail(error, ERROR_FAILED,
			  "cannot write the plan as YAML: a name is not UTF-8, or memory ran out");
}
