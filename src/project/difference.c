#include "cachepipe/project/difference.h"

#include <string.h>

#include "project/facts.h"

#define MOST_FACTS_NAMED 3

/* The parts of a key, of which each weighs more than all after it. */
enum part {
	PART_NAME,
	PART_SYSTEM,
	PART_TOOLS,
	PART_PATHS,
	PART_VARIANT,
	PART_PERIOD,
	PART_BRANCH,
	PART_FILES,
	PART_COMMIT,
	PART_COUNT,
};

static const struct {
	const char *name;
	const char *facts; /* The member of the facts that it is a digest of, if it is one. */
} parts[PART_COUNT] = {
	[PART_NAME] = { "the name", NULL },
	[PART_SYSTEM] = { "the system", NULL },
	[PART_TOOLS] = { "the tools or env", "tools" },
	[PART_PATHS] = { "the paths or the checkout's place", "paths" },
	[PART_VARIANT] = { "the variant", NULL },
	[PART_PERIOD] = { "the period (fresh-every)", NULL },
	[PART_BRANCH] = { "the branch", NULL },
	[PART_FILES] = { "the files of the key", "files" },
	[PART_COMMIT] = { "the commit", NULL },
};

/* Cuts `key` up in place. A part that it lacks is empty. */
static void split(char *key, const char *texts[PART_COUNT + 1])
{
	for (size_t i = 0; i <= PART_COUNT; i++)
		texts[i] = key ? strsep(&key, ".") : "";

	/* A key of results has one part more: its variant follows the branch. */
	if (*texts[PART_COUNT]) {
		texts[PART_VARIANT] = texts[PART_FILES];
		texts[PART_FILES] = texts[PART_COMMIT];
		texts[PART_COMMIT] = texts[PART_COUNT];
	}
}

static unsigned bit_of(enum part part)
{
	return 1U << (PART_COUNT - 1 - part);
}

unsigned difference_distance(const char *key, const char *other_key)
{
	AUTO_FREE char *ours = text_copy(key), *theirs = text_copy(other_key);
	const char *our_parts[PART_COUNT + 1], *their_parts[PART_COUNT + 1];
	unsigned differing = 0;

	split(ours, our_parts);
	split(theirs, their_parts);
	for (enum part part = 0; part < PART_COUNT; part++)
		if (strcmp(our_parts[part], their_parts[part]) != 0)
			differing |= bit_of(part);
	return differing;
}

bool difference_needs_facts(const char *key, const char *other_key)
{
	return difference_distance(key, other_key) &
	       (bit_of(PART_TOOLS) | bit_of(PART_PATHS) | bit_of(PART_FILES));
}

static const char *shown_of(const json_t *fact)
{
	const char *shown = json_string_value(json_array_get(fact, 1));

	return shown ? shown : "";
}

static void add_differing_facts(json_t *ours, json_t *theirs, struct strings *names)
{
	const char *label;
	json_t *fact;

	json_object_foreach(ours, label, fact)
	{
		const json_t *other = json_object_get(theirs, label);

		if (json_equal(fact, other))
			continue;
		if (!other)
			strings_addf(names, "%s (only here)", label);
		else if (strcmp(shown_of(fact), shown_of(other)) != 0)
			strings_addf(names, "%s (%s there, %s here)", label, shown_of(other), shown_of(fact));
		else
			strings_add(names, label);
	}
	json_object_foreach(theirs, label, fact) if (!json_object_get(ours, label))
		strings_addf(names, "%s (only there)", label);
}

void difference_describe(const char *key, const char *facts, const char *other_key, const char *other_facts,
			 struct buffer *text)
{
	json_auto_t *ours = json_loads(facts, 0, NULL), *theirs = json_loads(other_facts, 0, NULL);
	unsigned differing = difference_distance(key, other_key);

	for (enum part part = 0; part < PART_COUNT; part++) {
		json_t *their_facts = parts[part].facts ? json_object_get(theirs, parts[part].facts) : NULL;
		CLEANUP(strings_free) struct strings names = { 0 };

		if (!(differing & bit_of(part)))
			continue;
		if (their_facts)
			add_differing_facts(json_object_get(ours, parts[part].facts), their_facts, &names);
		if (names.count == 0)
			strings_add(&names, parts[part].name);
		for (size_t i = 0; i < names.count && i < MOST_FACTS_NAMED; i++)
			buffer_printf(text, "%s%s", text->size > 0 ? ", " : "", names.items[i]);
		if (names.count > MOST_FACTS_NAMED)
			buffer_printf(text, " and %zu more", names.count - MOST_FACTS_NAMED);
	}
}
