#include "cachepipe/base/name.h"

#include <stdlib.h>
#include <string.h>

static bool is_dot(const char *name)
{
	return name[0] == '.' && name[1] == '\0';
}

static const char *below(const char *name, const char *top)
{
	size_t length = strlen(top);

	if (strncmp(name, top, length) != 0)
		return NULL;
	if (name[length] == '\0')
		return ".";
	return name[length] == '/' ? name + length + 1 : NULL;
}

bool name_is_valid(const char *name)
{
	if (is_dot(name))
		return true;
	for (const char *start = name;;) {
		const char *end = strchrnul(start, '/');
		size_t length = (size_t)(end - start);

		if (length > NAME_COMPONENT_LIMIT || (length <= 2 && strncmp(start, "..", length) == 0))
			return false;
		if (*end == '\0')
			return end - name <= NAME_LIMIT;
		start = end + 1;
	}
}

bool name_is_reserved(const char *name)
{
	return name[0] == '.' && (below(name, NAME_HOME) || below(name, NAME_UP) || below(name, NAME_ROOT));
}

size_t name_anchor_length(const char *name)
{
	if (!name_is_reserved(name))
		return 0;

	const char *end = strchrnul(strchr(name, '/') + 1, '/');

	return (size_t)((name_within(name, NAME_UP) && *end != '\0' ? strchrnul(end + 1, '/') : end) - name);
}

static int group_of(const char *name)
{
	return is_dot(name) ? 0 : name_is_reserved(name) ? 2 : 1;
}

/* A directory's content comes before any sibling that merely extends its name: "a/z" before "a.js". */
static int rank_of(char byte)
{
	return byte == '\0' ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int name_compare(const char *a, const char *b)
{
	if (group_of(a) != group_of(b))
		return group_of(a) - group_of(b);
	while (*a != '\0' && *a == *b) {
		a++;
		b++;
	}
	return rank_of(*a) - rank_of(*b);
}

int name_compare_indirect(const void *a, const void *b)
{
	return name_compare(*(const char *const *)a, *(const char *const *)b);
}

const char *name_within(const char *name, const char *top)
{
	if (name_is_reserved(name) != name_is_reserved(top))
		return NULL;
	return is_dot(top) ? name : below(name, top);
}

static int compare_with_top(const void *name, const void *item)
{
	const char *top = *(const char *const *)item;

	return name_within(name, top) ? 0 : name_compare(name, top);
}

void *name_find_top(const char *name, const void *items, size_t count, size_t size)
{
	return count ? bsearch(name, items, count, size, compare_with_top) : NULL;
}

const char *name_leaf(const char *name)
{
	const char *slash = strrchr(name, '/');

	return slash ? slash + 1 : name;
}

void name_append(struct buffer *buffer, const char *relative)
{
	if (buffer->size > 0 && is_dot(relative))
		return;
	if (buffer->size == 1 && buffer->data[0] == '.')
		buffer->size = 0;
	if (buffer->size > 0 && buffer->data[buffer->size - 1] != '/')
		buffer_add(buffer, "/", 1);
	buffer_add(buffer, relative, strlen(relative));
}

char *name_join(const char *top, const char *relative)
{
	if (top[0] == '\0' || is_dot(top))
		return text_copy(relative);
	if (is_dot(relative))
		return text_copy(top);
	return text_printf("%s%s%s", top, text_ends_with(top, "/") ? "" : "/", relative);
}

/* FNV-1a, and then a multiplication between two shifts, so that every bit depends on the last byte too. */
uint64_t name_hash(const char *name, size_t length, uint64_t seed)
{
	uint64_t hash = 0xcbf29ce484222325U ^ seed;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ (unsigned char)name[i]) * 0x100000001b3U;
	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15U;
	return hash ^ hash >> 29;
}

char *name_typed(const char *name)
{
	const char *rest;

	if ((rest = below(name, NAME_HOME)))
		return name_join("~", rest);
	if ((rest = below(name, NAME_ROOT)))
		return name_join("/", rest);
	if (!(rest = below(name, NAME_UP)))
		return text_copy(name);

	char *end;
	unsigned long levels = strtoul(rest, &end, 10);
	struct buffer typed = { 0 };

	if (levels == 0 || levels > NAME_LIMIT || (*end != '\0' && *end != '/'))
		return text_copy(name);
	while (levels-- > 0)
		name_append(&typed, "..");
	if (*end != '\0')
		name_append(&typed, end + 1);
	return (char *)typed.data;
}
