#include "cachepipe/job/path_lists.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/name.h"

#define MOST_NAMES_SHOWN 8

/* Sums of hashes do not depend on the order. A collision would only cost a warning. */
static uint64_t hash_of(const struct strings *names)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < names->count; i++)
		sum += name_hash(names->items[i], strlen(names->items[i]), 0);
	return sum;
}

bool path_lists_are_equal(const struct strings *left, const struct strings *right)
{
	return hash_of(left) == hash_of(right);
}

static void spell(const struct strings *names, char *(*as_typed)(const char *), struct buffer *text)
{
	for (size_t i = 0; i < names->count && i < MOST_NAMES_SHOWN; i++) {
		AUTO_FREE char *typed = as_typed(names->items[i]);

		buffer_printf(text, "%s'%s'", i ? " " : "", typed);
	}
	if (names->count > MOST_NAMES_SHOWN)
		buffer_printf(text, " and %zu more", names->count - MOST_NAMES_SHOWN);
}

void path_lists_warn(const struct job *job, const struct strings *saved)
{
	CLEANUP(buffer_free) struct buffer theirs = { 0 };
	CLEANUP(buffer_free) struct buffer ours = { 0 };

	spell(saved, name_typed, &theirs);
	spell(&job->cache->paths, text_copy, &ours);
	warning(job->agent->warnings,
		"%s was saved with the PATHs %s, and this job has %s (if two jobs share the key, put "
		"{paths} in it)",
		job->cache->key, buffer_text(&theirs), buffer_text(&ours));
}
