/* A cache as .cachepipe.yml or a preset describes it, before anything is asked of this agent. */
#pragma once

#include "cachepipe/project/plan.h"

#define SPEC_LONGEST_NAME 64
#define SPEC_MOST_CACHES 256

/* The keys of the file, which cachepipe-config(5) explains, in the order that `plan --yaml` writes them. */
enum field {
	FIELD_NAME,
	FIELD_PRESET,
	FIELD_DIRECTORY,
	FIELD_KIND,
	FIELD_PATHS,
	FIELD_EXCLUDE,
	FIELD_MEMBERS,
	FIELD_MEMBER_PATHS,
	FIELD_FOUND_BY,
	FIELD_ENTRIES,
	FIELD_KEEP_UNUSED,
	FIELD_FILES,
	FIELD_OPTIONAL_FILES,
	FIELD_SAME_FILES,
	FIELD_CONFIG_FILES,
	FIELD_TOOLS,
	FIELD_OPTIONAL_TOOLS,
	FIELD_ENV,
	FIELD_SYSTEM,
	FIELD_PROCESSOR,
	FIELD_SOURCES,
	FIELD_CLEAN,
	FIELD_RELOCATABLE,
	FIELD_FRESH_EVERY,
	FIELD_SET_ENV,
	FIELD_CREDENTIAL_FILES,
	FIELD_INSTALL,
	FIELD_INSTALL_OPTIONS,
	FIELD_BUILT_IN,

	/* Only presets have these; presets.yml explains them. */
	FIELD_SHARED,
	FIELD_GUESSED,
	FIELD_TAKES_PATHS,
	FIELD_REUSED_AS,
	FIELD_DELETED_BY,
	FIELD_IF_FILE,
	FIELD_IF_TEXT,
	FIELD_IF_LINE,
	FIELD_OR_COMMAND,
	FIELD_DETECT,
	FIELD_DETECT_TOP,
	FIELD_OR_FILE,
	FIELD_UNLESS,
	FIELD_OR_NAMED_IN,
	FIELD_NAMED_BY,

	FIELD_ALSO_DETECT, /* "detect", at the top of a user's file. */
	FIELD_COUNT,
};

enum field_type {
	TYPE_NAME,
	TYPE_TEXT,
	TYPE_DIRECTORY,
	TYPE_KIND,
	TYPE_SWITCH,
	TYPE_TIME,
	TYPE_RETENTION,
	TYPE_BUILT_IN,
	TYPE_LIST,
	TYPE_PATHS,     /* A list, with variables and questions to tools. */
	TYPE_ENTRIES,   /* The same, or "none". */
	TYPE_COMMANDS,  /* A list, with variables. */
	TYPE_VARIABLES, /* A list of names, which may hold `*`. */
	TYPE_SETTINGS,  /* A mapping, which is kept as a list of "NAME=value". */
};

/* The mappings that a key may stand in. */
enum field_place {
	IN_CACHE = 1 << 0,
	IN_PRESET_USE = 1 << 1, /* An entry of the user's that names a preset. */
	IN_PRESET_CACHE = 1 << 2,
	IN_PRESET_HEAD = 1 << 3,
	IN_FILE_HEAD = 1 << 4,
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

/* Starts zeroed. */
struct spec {
	struct setting fields[FIELD_COUNT];
	unsigned line;         /* Where its entry starts in the user's file; 0 if it was detected. */
	struct strings groups; /* Other names that --only knows it by. */
	struct strings causes; /* The files that it was detected by. */
	bool is_only_named;    /* No file implies it; a job's steps name its tool. */
	bool is_whole_preset;  /* It bears its preset's own name, so naming the preset asks for it. */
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

/* How long an unused entry is kept, as it is typed; NULL if nothing is trimmed. */
const char *spec_retention(const struct spec *spec);

/* Whether the user wrote the cache out, rather than name a preset or have one detected. */
static inline bool spec_is_users(const struct spec *spec)
{
	return spec->groups.count == 0;
}

void spec_set(struct spec *spec, enum field field, const char *text);

/* Adds those values of `from` that the field lacks. */
void spec_append(struct spec *spec, enum field field, const struct setting *from);

void spec_free(struct spec *spec);
void specs_free(struct specs *specs);
