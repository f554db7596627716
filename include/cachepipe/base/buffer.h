/*
 * Memory that grows: bytes, arrays and lists of strings. All start zeroed. The functions that return a bool
 * make room for data, and return false if memory is short. The others make small allocations (see memory.h).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/error.h"
#include "cachepipe/base/memory.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define TIB ((uint64_t)1 << 40)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

/* Makes room for `more` bytes after `size`. */
bool buffer_reserve(struct buffer *buffer, size_t more);

/* Empties a large buffer that is filled again and again, and makes room for `capacity` bytes. */
bool buffer_renew(struct buffer *buffer, size_t capacity);

/* These three leave a NUL after the content, so that `buffer_text` is a string. */
bool buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
const char *buffer_text(const struct buffer *buffer);

void buffer_free(struct buffer *buffer);

/*
 * Makes room for one more item in a struct that has `items`, `count` and `capacity`. It can fail, so it suits
 * a table that grows with the entries of an archive.
 */
#define array_grow(array)                                                                                    \
	array_make_room(&(array)->items, &(array)->capacity, (array)->count, sizeof(*(array)->items))
bool array_make_room(void *items_pointer, size_t *capacity, size_t count, size_t item_size);

/* Appends a zeroed item to a small array of that kind, and yields a pointer to the item. */
#define array_add(array)                                                                                     \
	((__typeof__((array)->items))array_append(&(array)->items, &(array)->count, &(array)->capacity,      \
						  sizeof(*(array)->items)))
void *array_append(void *items_pointer, size_t *count, size_t *capacity, size_t item_size)
	__attribute__((returns_nonnull));

/* A list that owns its strings. */
struct strings {
	char **items;
	size_t count;
	size_t capacity;
};

void strings_add(struct strings *strings, const char *text);
void strings_addf(struct strings *strings, const char *format, ...) PRINTF_LIKE(2);
void strings_add_once(struct strings *strings, const char *text);
void strings_add_all(struct strings *strings, const struct strings *more);
bool strings_have(const struct strings *strings, const char *text);
void strings_sort(struct strings *strings);
void strings_free(struct strings *strings);

/* Each of these returns a new string. */
char *text_printf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *text_copy(const char *text) __attribute__((returns_nonnull));
char *text_copy_part(const char *text, size_t length) __attribute__((returns_nonnull));

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
