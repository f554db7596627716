/* Reading .cachepipe.yml, and the presets, which have the same form. */
#pragma once

#include "project/config/spec.h"

#define CONFIG_LARGEST (128 * KIB)

/* One YAML document. Starts zeroed. */
struct config {
	struct spec head; /* What stands beside the list: a preset's name and signs, or a user's `detect`. */
	struct specs caches;
};

struct configs {
	struct config *items;
	size_t count;
	size_t capacity;
};

/*
 * Reads a user's file, which messages call `title`. A mistake is ERROR_USAGE, and starts "TITLE:LINE: ". Free
 * the result whatever happens.
 */
bool config_parse(const char *title, const uint8_t *data, size_t size, struct config *config,
		  struct error *error);

/* The same for the presets, a document each. */
bool config_parse_presets(const char *text, struct configs *presets, struct error *error);

void config_free(struct config *config);
void configs_free(struct configs *configs);

/* For mistakes that show only later. Fills in ERROR_USAGE, and is false. */
bool config_blame(struct error *error, const char *title, unsigned line, const char *format, ...)
	PRINTF_LIKE(4);
