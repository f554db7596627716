#include "restore/selection/asked.h"

#include <stdlib.h>
#include <string.h>

size_t asked_stem(const char *path)
{
	size_t length = strcspn(path, "*?[\\");

	/* A final "**" may match nothing at all, and then takes its slash along. */
	if (length > 0 && path[length - 1] == '/')
		length--;
	return length == 1 && path[0] == '.' ? 0 : length;
}

bool asked_open(struct asked *asked, const struct strings *paths)
{
	asked->paths = paths;
	asked->next = calloc(paths->count + 1, sizeof(*asked->next));
	if (!asked->next)
		return false;
	for (size_t i = paths->count; i-- > 0;) {
		size_t stem = asked_stem(paths->items[i]);
		uint64_t *first = table_at_name(&asked->by_stem, paths->items[i], stem);

		if (!first)
			return false;
		asked->next[i] = (size_t)*first;
		*first = i + 1;
		if (stem > asked->longest_stem)
			asked->longest_stem = stem;
	}
	return true;
}

void asked_free(struct asked *asked)
{
	table_free(&asked->by_stem);
	free(asked->next);
	*asked = (struct asked){ 0 };
}

const char *asked_find(const struct asked *asked, const char *name,
		       bool (*suits)(const char *path, const char *name))
{
	const size_t longest = strnlen(name, asked->longest_stem);

	for (size_t stem = 0; stem <= longest; stem++)
		for (size_t i = (size_t)table_find_name(&asked->by_stem, name, stem); i > 0;
		     i = asked->next[i - 1])
			if (suits(asked->paths->items[i - 1], name))
				return asked->paths->items[i - 1];
	return NULL;
}
