#include "cachepipe/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool buffer_reserve(struct buffer *buffer, size_t more)
{
	if (buffer->data && more <= buffer->capacity - buffer->size)
		return true;
	if (more > SIZE_MAX / 4 || buffer->capacity > SIZE_MAX / 4)
		return false;

	size_t capacity = buffer->capacity ? buffer->capacity * 2 : 64;

	if (capacity < buffer->size + more)
		capacity = buffer->size + more;

	uint8_t *data = realloc(buffer->data, capacity);

	if (!data)
		return false;
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

bool buffer_renew(struct buffer *buffer, size_t capacity)
{
	buffer->size = 0;
	return buffer_reserve(buffer, capacity);
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (size == SIZE_MAX || !buffer_reserve(buffer, size + 1))
		return false;
	if (size > 0)
		memcpy(buffer->data + buffer->size, data, size);
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
	return true;
}

static __attribute__((format(printf, 1, 0))) char *text_vprintf(const char *format, va_list arguments)
{
	va_list again;

	va_copy(again, arguments);
	int length = vsnprintf(NULL, 0, format, again);
	va_end(again);
	if (length < 0)
		memory_exhausted();

	char *text = memory_resize(NULL, (size_t)length + 1, 1);

	vsnprintf(text, (size_t)length + 1, format, arguments);
	return text;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	size_t needed = buffer->size + size + 1;

	if (needed > buffer->capacity) {
		buffer->capacity = 2 * needed;
		buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
	}
	if (size > 0)
		memcpy(buffer->data + buffer->size, data, size);
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *text = text_vprintf(format, arguments); /* An argument may lie in `buffer`. */
	va_end(arguments);
	buffer_add(buffer, text, strlen(text));
}

const char *buffer_text(const struct buffer *buffer)
{
	return buffer->size ? (const char *)buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

bool array_make_room(void *items_pointer, size_t *capacity, size_t count, size_t item_size)
{
	if (count < *capacity)
		return true;

	size_t grown = *capacity ? *capacity * 2 : 8;
	void *items;

	memcpy(&items, items_pointer, sizeof(items));
	items = reallocarray(items, grown, item_size);
	if (!items)
		return false;
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = grown;
	return true;
}

void *array_append(void *items_pointer, size_t *count, size_t *capacity, size_t item_size)
{
	char *items;

	memcpy(&items, items_pointer, sizeof(items));
	if (*count == *capacity) {
		*capacity = *capacity ? *capacity * 2 : 8;
		items = memory_resize(items, *capacity, item_size);
		memcpy(items_pointer, &items, sizeof(items));
	}
	return memset(items + (*count)++ * item_size, 0, item_size);
}

void strings_add(struct strings *strings, const char *text)
{
	*array_add(strings) = text_copy(text);
}

void strings_add_once(struct strings *strings, const char *text)
{
	if (!strings_have(strings, text))
		strings_add(strings, text);
}

void strings_add_all(struct strings *strings, const struct strings *more)
{
	for (size_t i = 0; i < more->count; i++)
		strings_add(strings, more->items[i]);
}

bool strings_have(const struct strings *strings, const char *text)
{
	for (size_t i = 0; i < strings->count; i++)
		if (strcmp(strings->items[i], text) == 0)
			return true;
	return false;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *strings)
{
	if (strings->count > 1)
		qsort((void *)strings->items, strings->count, sizeof(*strings->items), compare_texts);
}

void strings_addf(struct strings *strings, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	*array_add(strings) = text_vprintf(format, arguments);
	va_end(arguments);
}

void strings_free(struct strings *strings)
{
	for (size_t i = 0; i < strings->count; i++)
		free(strings->items[i]);
	free(strings->items);
	*strings = (struct strings){ 0 };
}

char *text_printf(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = text_vprintf(format, arguments);
	va_end(arguments);
	return text;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

char *text_copy(const char *text)
{
	return text_copy_part(text, strlen(text));
}

char *text_copy_part(const char *text, size_t length)
{
	length = strnlen(text, length);

	char *copy = memory_resize(NULL, length + 1, 1);

	memcpy(copy, text, length);
	copy[length] = '\0';
	return copy;
}
