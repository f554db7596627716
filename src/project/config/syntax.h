/* From text to YAML documents, by libyaml, with messages for the mistakes that people make. */
#pragma once

#include <stdint.h>
#include <yaml.h>

#include "cachepipe/base/error.h"

/*
 * Checks the whole text, and then calls `take` with each document until that fails. A mistake is ERROR_USAGE,
 * and starts "TITLE:LINE: ".
 */
bool syntax_read(const char *title, const uint8_t *data, size_t size,
		 bool (*take)(void *context, yaml_document_t *document), void *context, struct error *error);
