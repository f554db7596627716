/* A cache as .cachepipe.yml or a preset describes it, before anything is asked of this agent. */
#pragma once

#include "cachepipe/base/buffer.h"

#define SPEC_LONGEST_NAME 64
#define SPEC_MOST_CACHES 256

/* The keys of the file, which cachepipe-config(5) explains, in the order that `plan --yaml` writes them. */
enum field {
	FIELD_NAME,
	FIELD_PRESET,
	FIELD_DIRECTORY,
	FIELD_KIND,
	FIELD_PATHS,
	FIELD_MEMBERS,
	FIELD_MEMBER_PATHS,
	FIELD_FILES,
	FIELD_OPTIONAL_FILES,
	FIELD_SAME_FILES,
	FIELD_TOOLS,
	FIELD_OPTIONAL_TOOLS,
	FIELD_ENV,
	FIELD_SOURCES,
	FIELD_CLEAN,
	FIELD_RELOCATABLE,
	FIELD_FRESH_EVERY,

	/* Only presets have these; presets.yml explains them. */
	FIELD_SHARED,
	FIELD_GUESSED,
	FIELD_IF_FILE,
	FIELD_IF_TEXT,
	FIELD_DETECT,
	FIELD_DETECT_TOP,
	FIELD_UNLESS,
	FIELD_OR_NAMED_IN,
	FIELD_COUNT,
};

enum field_type {
	TYPE_NAME,
	TYPE_TEXT,
	TYPE_DIRECTORY,
	TYPE_KIND,
	TYPE_SWITCH,
	TYPE_TIME,
	TYPE_LIST,
	TYPE_PATHS,    /* A list, with variables and questions to tools. */
	TYPE_COMMANDS, /* A list, with variables. */
};

/* The mappings that a key may stand in. */
enum field_place {
	IN_CACHE = 1 << 0,
	IN_PRESET_USE = 1 << 1, /* An entry of the user's that names a preset. */
	IN_PRESET_CACHE = 1 << 2,
	IN_PRESET_HEAD = 1 << 3,
};

struct field_rule {
	const char *key;
	enum field_type type;
	unsigned places;
};

extern const struct field_rule spec_rules[FIELD_COUNT];

struct setting {
	bool given;
	unsigned line; /* In the user's file; 0 for a preset's. */
	struct strings values;
};

enum kind {
	KIND_DOWNLOADS,
	KIND_INSTALLED,
	KIND_OUTPUTS,
	KIND_COUNT,
};

extern const char *const spec_kinds[KIND_COUNT];

/* Starts zeroed. */
struct spec {
	struct setting fields[FIELD_COUNT];
	unsigned line;         /* Where its entry starts in the user's file; 0 if it was detected. */
	struct strings groups; /* Other names that --only knows it by. */
	struct strings causes; /* The files that it was detected by. */
};

struct specs {
	struct spec *items;
	size_t count;
	size_t capacity;
};

static inline const struct strings *spec_list(const struct spec *spec, enum field field)
{
	return &spec->fields[field].values;
}

/* NULL if it is not given. */
const char *spec_text(const struct spec *spec, enum field field);
bool spec_switch(const struct spec *spec, enum field field, bool otherwise);

/* These two apply the defaults. */
const char *spec_directory(const struct spec *spec);
enum kind spec_kind(const struct spec *spec);

/* All three are false if out of memory. */
bool spec_set(struct spec *spec, enum field field, const char *text);
bool spec_append(struct spec *spec, enum field field, const struct setting *from);
bool spec_add_once(struct strings *list, const char *text);

bool spec_list_has(const struct strings *list, const char *text);

/* A zeroed spec at the end of the list, or NULL. */
struct spec *specs_add(struct specs *specs);

void spec_free(struct spec *spec);
void specs_free(struct specs *specs);
