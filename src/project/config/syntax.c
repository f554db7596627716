#include "project/config/syntax.h"

#include <stdio.h>
#include <string.h>

#include "project/config/config.h"

/* The file needs four levels. libyaml's time grows with the square of the depth. */
#define DEEPEST 16

struct reader {
	const char *title;
	const uint8_t *data;
	size_t size;
	yaml_parser_t parser;
	struct error *error;
};

static unsigned line_at_offset(const struct reader *reader, size_t offset)
{
	unsigned line = 1;

	for (size_t i = 0; i < offset && i < reader->size; i++)
		line += reader->data[i] == '\n';
	return line;
}

/* What people most often mean where libyaml stops. */
static const char *advice_for(const struct reader *reader)
{
	static const char no_break_space[] = "\u00a0";
	const yaml_parser_t *parser = &reader->parser;
	const char *context = parser->context ? parser->context : "";

	if (parser->error == YAML_READER_ERROR)
		return " (save the file as UTF-8)";
	if (memmem(reader->data, reader->size, no_break_space, strlen(no_break_space)))
		return " (the file has a no-break space, which may be the cause: write a plain one)";
	if (memmem(reader->data, reader->size, "```", 3))
		return " (remove the lines of ``` around the text)";
	if (strstr(context, "alias") || strstr(parser->problem, "alias") || strstr(context, "tag"))
		return " (put a glob that starts with * or ! in quotes)";
	if (strstr(parser->problem, "tab") || strstr(parser->problem, "cannot start any token"))
		return " (indent with spaces, not tabs, and put text that starts with a sign in quotes)";
	if (strstr(context, "flow"))
		return " (inside [ ], put an item in quotes if it has any of , [ ] { })";
	return strstr(context, "quoted") ? " (is a quote missing?)"
					 : " (check the indentation, and the space after : and -)";
}

static bool fail_syntax(const struct reader *reader)
{
	const yaml_parser_t *parser = &reader->parser;
	unsigned line = (unsigned)parser->problem_mark.line + 1,
		 begun = (unsigned)parser->context_mark.line + 1;
	char within[128] = "";

	if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
		return fail_memory(reader->error);
	if (parser->error == YAML_READER_ERROR)
		line = line_at_offset(reader, parser->problem_offset);
	if (parser->context && begun != line)
		snprintf(within, sizeof(within), " %s from line %u", parser->context, begun);
	return config_blame(reader->error, reader->title, line, "%s%s%s", parser->problem, within,
			    advice_for(reader));
}

static bool start_parser(struct reader *reader)
{
	if (!yaml_parser_initialize(&reader->parser))
		return fail_memory(reader->error);
	yaml_parser_set_input_string(&reader->parser, reader->data, reader->size);
	return true;
}

/* Goes through the whole text once, before any tree is built from it. */
static bool check_syntax(struct reader *reader)
{
	yaml_event_type_t type = YAML_NO_EVENT;
	yaml_event_t event;
	int depth = 0;
	bool ok = true;

	if (!start_parser(reader))
		return false;
	while (ok && type != YAML_STREAM_END_EVENT) {
		if (!yaml_parser_parse(&reader->parser, &event)) {
			ok = fail_syntax(reader);
			break;
		}
		type = event.type;
		depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
		depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;

		unsigned line = (unsigned)event.start_mark.line + 1;
		const char *tag = type == YAML_SCALAR_EVENT ? (const char *)event.data.scalar.tag : NULL;

		if (depth > DEEPEST)
			ok = config_blame(reader->error, reader->title, line,
					  "more than %d levels of nesting", DEEPEST);
		else if (tag && tag[0] == '!')
			ok = config_blame(reader->error, reader->title, line,
					  "YAML takes %s for a tag (put a glob that starts with ! in quotes)",
					  tag);
		yaml_event_delete(&event);
	}
	yaml_parser_delete(&reader->parser);
	return ok;
}

bool syntax_read(const char *title, const uint8_t *data, size_t size,
		 bool (*take)(void *context, yaml_document_t *document), void *context, struct error *error)
{
	struct reader reader = { .title = title, .data = data, .size = size, .error = error };
	yaml_document_t document;
	bool ok = true, more = true;

	if (!check_syntax(&reader) || !start_parser(&reader))
		return false;
	while (ok && more) {
		if (!yaml_parser_load(&reader.parser, &document)) {
			ok = fail_syntax(&reader);
			break;
		}
		more = yaml_document_get_root_node(&document) != NULL;
		ok = !more || take(context, &document);
		yaml_document_delete(&document);
	}
	yaml_parser_delete(&reader.parser);
	return ok;
}
