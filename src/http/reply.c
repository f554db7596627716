#include "cachepipe/http/reply.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/http/libcurl.h"

#define LAST_SECOND (INT64_MAX / SECOND - 1)

/* Reads digits, and returns what follows them; NULL if there are none, or too many. */
static const char *take_number(const char *text, uint64_t *number)
{
	const char *start = text;

	for (*number = 0; *text >= '0' && *text <= '9'; text++) {
		unsigned digit = (unsigned)(*text - '0');

		if (*number > ((uint64_t)INT64_MAX - digit) / 10)
			return NULL;
		*number = *number * 10 + digit;
	}
	return text == start ? NULL : text;
}

bool reply_number(const char *text, uint64_t *number)
{
	const char *rest = take_number(text, number);

	return rest && *rest == '\0';
}

bool reply_content_range(const char *text, struct reply_range *range)
{
	if (strncasecmp(text, "bytes ", strlen("bytes ")) != 0)
		return false;
	text = take_number(text + strlen("bytes "), &range->start);
	if (!text || *text != '-')
		return false;
	text = take_number(text + 1, &range->end);
	if (!text || *text != '/')
		return false;
	range->end++;
	range->total = REPLY_UNKNOWN;
	return (strcmp(text + 1, "*") == 0 || reply_number(text + 1, &range->total)) &&
	       range->start < range->end && range->end <= range->total;
}

int64_t reply_date(const char *text)
{
	struct tm parts = { 0 };
	int64_t fraction = 0;

	if (!text || !libcurl_load(&(struct error){ 0 }))
		return 0;

	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
	int64_t seconds = rest ? timegm(&parts) : libcurl.getdate(text, NULL);

	if (rest && *rest == '.')
		for (int64_t scale = SECOND / 10; *++rest >= '0' && *rest <= '9'; scale /= 10)
			fraction += (*rest - '0') * scale;
	if (rest && strptime(rest, "%z", &parts))
		seconds -= parts.tm_gmtoff;
	return seconds < 0 || seconds > LAST_SECOND ? 0 : seconds * SECOND + fraction;
}

int64_t reply_retry_after(const char *text, int64_t now)
{
	uint64_t seconds;

	if (text && reply_number(text, &seconds))
		return (seconds < LAST_SECOND ? (int64_t)seconds : LAST_SECOND) * SECOND;

	int64_t date = reply_date(text);

	return now >= 0 && date > now ? date - now : 0;
}

bool reply_page_add(struct reply_page *page, const struct reply_item *item)
{
	struct reply_item copy = *item;

	copy.name = strdup(item->name);
	copy.upload_id = item->upload_id ? strdup(item->upload_id) : NULL;
	if (copy.name && (copy.upload_id || !item->upload_id) && array_grow(page)) {
		page->items[page->count++] = copy;
		return true;
	}
	free(copy.name);
	free(copy.upload_id);
	return false;
}

void reply_page_free(struct reply_page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		free(page->items[i].name);
		free(page->items[i].upload_id);
	}
	free(page->items);
	free(page->next);
	free(page->next_upload_id);
	*page = (struct reply_page){ 0 };
}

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

static bool add_json_item(struct reply_page *page, const json_t *object, struct error *error)
{
	const char *name = json_string_value(json_object_get(object, "name"));
	const char *type = json_string_value(json_object_get(object, "type"));
	json_int_t size = json_integer_value(json_object_get(object, "size"));

	if (!name || !type)
		return fail(error, ERROR_CORRUPT, "an entry of the index has no name or type");

	struct reply_item item = { .name = (char *)name,
				   .directory = strcmp(type, "directory") == 0,
				   .size = size > 0 ? (uint64_t)size : 0,
				   .modified =
					   reply_date(json_string_value(json_object_get(object, "mtime"))) };

	return reply_page_add(page, &item) || fail_memory(error);
}

bool reply_json_page(const void *body, size_t size, struct reply_page *page, struct error *error)
{
	struct input input = { body, size };
	json_error_t cause = { 0 };
	json_t *index = json_load_callback(read_as_ascii, &input, 0, &cause);

	/* jansson gives no cause for some failed allocations. */
	if (!index && (json_error_code(&cause) == json_error_out_of_memory || cause.text[0] == '\0'))
		return fail_memory(error);

	bool ok = json_is_array(index) || fail(error, ERROR_CORRUPT, "the reply is not a JSON index");

	for (size_t i = 0; ok && i < json_array_size(index); i++)
		ok = add_json_item(page, json_array_get(index, i), error);
	json_decref(index);
	return ok;
}
