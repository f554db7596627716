#include "cachepipe/http/xml.h"

#include <expat.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/buffer.h"

#define MAX_DEPTH 32

/* AWS sets no limit to a session token, but one this long would not fit in a request's headers. */
#define MAX_TEXT (32 * KIB)

struct walk {
	XML_Parser parser;
	xml_closed *closed;
	void *context;
	unsigned depth;
	char text[MAX_TEXT + 1];
	size_t length;
	bool stopped, out_of_memory;
};

static void stop(struct walk *walk)
{
	walk->stopped = true;
	XML_StopParser(walk->parser, XML_FALSE);
}

static void on_open(void *context, const char *name, const char **attributes)
{
	struct walk *walk = context;

	(void)name, (void)attributes;
	walk->length = 0;
	if (++walk->depth > MAX_DEPTH)
		stop(walk);
}

static void on_text(void *context, const char *text, int length)
{
	struct walk *walk = context;

	if ((size_t)length > MAX_TEXT - walk->length) {
		stop(walk);
		return;
	}
	memcpy(walk->text + walk->length, text, (size_t)length);
	walk->length += (size_t)length;
}

static void on_close(void *context, const char *name)
{
	struct walk *walk = context;
	const char *colon = strrchr(name, ':');
	struct xml_element element = { .name = colon ? colon + 1 : name,
				       .depth = --walk->depth,
				       .text = walk->text };

	walk->text[walk->length] = '\0';
	walk->length = 0;
	if (!walk->stopped && !walk->closed(walk->context, &element)) {
		walk->out_of_memory = true;
		stop(walk);
	}
}

/* No store sends one, and its entities are how a small document grows huge. */
static void on_doctype(void *context, const char *name, const char *system, const char *public, int internal)
{
	(void)name, (void)system, (void)public, (void)internal;
	stop(context);
}

bool xml_read(const char *body, size_t size, xml_closed *closed, void *context, struct error *error)
{
	struct walk walk = { .parser = XML_ParserCreate(NULL), .closed = closed, .context = context };

	if (!walk.parser)
		return fail_memory(error);

	/* A server may keep a slow reply alive with whitespace, which XML forbids before its declaration. */
	for (; size > 0 && (*body == ' ' || *body == '\n' || *body == '\r' || *body == '\t'); size--)
		body++;
	XML_SetUserData(walk.parser, &walk);
	XML_SetElementHandler(walk.parser, on_open, on_close);
	XML_SetCharacterDataHandler(walk.parser, on_text);
	XML_SetStartDoctypeDeclHandler(walk.parser, on_doctype);

	bool ok = size <= INT_MAX && XML_Parse(walk.parser, body, (int)size, XML_TRUE) == XML_STATUS_OK;

	walk.out_of_memory |= XML_GetErrorCode(walk.parser) == XML_ERROR_NO_MEMORY;
	XML_ParserFree(walk.parser);
	if (walk.out_of_memory)
		return fail_memory(error);
	return ok || fail(error, ERROR_CORRUPT, "the reply is not well-formed XML");
}

bool xml_is(const struct xml_element *element, unsigned depth, const char *name)
{
	return element->depth == depth && strcmp(element->name, name) == 0;
}

void xml_keep(char **kept, const char *text)
{
	free(*kept);
	*kept = text_copy(text);
}

struct form {
	const struct xml_field *fields;
	size_t count;
};

static bool fill_in(void *context, const struct xml_element *element)
{
	const struct form *form = context;

	for (const struct xml_field *field = form->fields; field < form->fields + form->count; field++) {
		if (!field->name && element->depth == 0)
			snprintf(field->text, field->size, "%s", element->name);
		else if (field->name && xml_is(element, 1, field->name))
			snprintf(field->text, field->size, "%s", element->text);
	}
	return true;
}

bool xml_read_fields(const void *body, size_t size, const struct xml_field *fields, size_t count)
{
	struct form form = { fields, count };
	struct error ignored;

	return xml_read(body, size, fill_in, &form, &ignored);
}
