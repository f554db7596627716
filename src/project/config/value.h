/* What each type of value in .cachepipe.yml may be. */
#pragma once

#include "project/config/spec.h"

bool value_is_list(enum field_type type);

/* Checks `text`, and adds it to `values` in its plainest spelling. A bad one is ERROR_USAGE. */
bool value_add(enum field_type type, const char *text, struct strings *values, struct error *error);
