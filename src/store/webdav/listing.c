#include "store/webdav/listing.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/http/reply.h"
#include "cachepipe/http/url.h"
#include "cachepipe/http/xml.h"

/* The most text that one item of a JSON index may take. */
#define ITEM_LIMIT (16 * KIB)

struct input {
	const uint8_t *data;
	size_t size;
};

/* nginx passes on names that are not UTF-8, which jansson refuses. Ours are ASCII, so others may be lost. */
static size_t read_as_ascii(void *buffer, size_t size, void *context)
{
	struct input *input = context;
	size_t count = size < input->size ? size : input->size;

	for (size_t i = 0; i < count; i++)
		((uint8_t *)buffer)[i] = input->data[i] < 0x80 ? input->data[i] : '?';
	if (count > 0)
		input->data += count;
	input->size -= count;
	return count;
}

static bool add_json_item(struct page *page, const json_t *object, struct error *error)
{
	const char *name = json_string_value(json_object_get(object, "name"));
	const char *type = json_string_value(json_object_get(object, "type"));
	json_int_t size = json_integer_value(json_object_get(object, "size"));

	if (!name || !type)
		return fail(error, ERROR_CORRUPT, "an entry of the index has no name or type");

	struct page_item item = { .name = (char *)name,
				  .directory = strcmp(type, "directory") == 0,
				  .size = size > 0 ? (uint64_t)size : 0,
				  .modified =
					  reply_date(json_string_value(json_object_get(object, "mtime"))) };

	return page_add(page, &item) || fail_memory(error);
}

/* Takes `wanted` off the input, if it comes next after any white space. */
static bool take_character(struct input *input, uint8_t wanted)
{
	while (input->size > 0 && isspace(*input->data)) {
		input->data++;
		input->size--;
	}
	if (input->size == 0 || *input->data != wanted)
		return false;
	input->data++;
	input->size--;
	return true;
}

static bool take_json_item(struct input *input, struct page *page, struct error *error)
{
	struct input window = { input->data, least(input->size, ITEM_LIMIT) };
	json_error_t cause = { 0 };
	json_t *item = json_load_callback(read_as_ascii, &window, JSON_DISABLE_EOF_CHECK, &cause);

	/* jansson gives no cause for some failed allocations. */
	if (!item && (json_error_code(&cause) == json_error_out_of_memory || cause.text[0] == '\0'))
		return fail_memory(error);
	if (!item)
		return fail(error, ERROR_CORRUPT, "the reply is not a JSON index");

	bool ok = add_json_item(page, item, error);

	json_decref(item);
	input->data += cause.position;
	input->size -= (size_t)cause.position;
	return ok;
}

/* jansson gets one item at a time, since its tree of a whole index can take fifty times the text's size. */
bool webdav_parse_index(const void *body, size_t size, struct page *page, struct error *error)
{
	struct input input = { body, size };

	if (!take_character(&input, '['))
		return fail(error, ERROR_CORRUPT, "the reply is not a JSON index");
	if (take_character(&input, ']'))
		return true;
	do {
		if (!take_json_item(&input, page, error))
			return false;
	} while (take_character(&input, ','));
	return take_character(&input, ']') || fail(error, ERROR_CORRUPT, "the reply is not a JSON index");
}

/* A collection is listed among its own members, and its address is the shortest. */
struct multistatus {
	struct page_reader reader;
	size_t shortest, self; /* That address's length, and its item's index. */
};

static bool on_multistatus_element(void *context, const struct xml_element *element)
{
	struct multistatus *multistatus = context;
	struct page_reader *reader = &multistatus->reader;
	struct page_item *item = &reader->item;
	uint64_t size;

	if (xml_is(element, 2, "href")) {
		url_trim_slashes(element->text, 0);
		if (strlen(element->text) < multistatus->shortest) {
			multistatus->shortest = strlen(element->text);
			multistatus->self = reader->page->count;
		}

		char *slash = strrchr(element->text, '/');
		char *name = slash ? slash + 1 : element->text;

		if (url_decode(name, false))
			xml_keep(&item->name, name);
		return true;
	}

	/* A property that the server lacks comes back empty, perhaps after those that it has. */
	if (xml_is(element, 4, "getcontentlength") && reply_number(element->text, &size))
		item->size = size;
	if (xml_is(element, 4, "getlastmodified") && *element->text)
		item->modified = reply_date(element->text);
	item->directory |= xml_is(element, 5, "collection");
	reader->recognised = xml_is(element, 0, "multistatus");
	return element->depth != 1 || page_end_item(reader);
}

bool webdav_parse_multistatus(const void *body, size_t size, struct page *page, struct error *error)
{
	struct multistatus multistatus = { .reader.page = page, .shortest = SIZE_MAX };

	if (!page_read_xml(body, size, on_multistatus_element, &multistatus.reader, error))
		return false;
	if (multistatus.self < page->count && page->items[multistatus.self].directory)
		page->items[multistatus.self].name[0] = '\0';
	return true;
}
