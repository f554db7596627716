/*
 * The facts that go into a key. Three parts of a key are digests of facts: its tools, its paths and its
 * files. Each part's facts are a JSON object that maps a label to a digest, and to a text for people:
 *
 *	{ "node --version": ["5f1c03a9b7d2e648", "v20.11.0"], "$NODE_ENV": ["09ab44c1d0e7f325", ""] }
 *
 * The facts are stored with the cache, so no secret may be among them.
 */
#pragma once

#include <jansson.h>

#include "project/planner.h"

/* An object without facts. */
json_t *facts_new(void);

/* Adds a fact whose value is `size` bytes. `shown` is cut at the end of its first line. */
void facts_add(json_t *facts, const char *label, const void *value, size_t size, const char *shown);

/* The same for a text, but without the passwords of any URLs in it. */
void facts_add_text(json_t *facts, const char *label, const char *text, bool may_show);

/* Adds a file, but without the credentials in it if it is a tool's configuration. */
bool facts_add_file(const struct planner *planner, json_t *facts, const char *name, struct error *error);

/* Adds what the spec's tools print; those that may be missing only if `with_optional`. */
bool facts_add_tools(struct planner *planner, const struct spec *spec, bool with_optional, json_t *facts,
		     struct error *error);

/* Adds each variable that is set and matches one of the names. A wildcard matches no secret. */
void facts_add_variables(const struct strings *names, json_t *facts);

/* Adds what native code is built against: the compilers, the development packages and other headers. */
bool facts_add_system(struct planner *planner, json_t *facts, struct error *error);

/* Adds the processor's model and features. */
void facts_add_processor(json_t *facts);

/* Writes `digits` hexadecimal digits for all the facts, and a NUL. */
void facts_digest(const json_t *facts, size_t digits, char *hex);

/* The facts as a new string. */
char *facts_encode(const json_t *facts);

/* The label of the first of `facts` that `earlier` lacks or has otherwise; or NULL. */
const char *facts_first_changed(const json_t *facts, const json_t *earlier);
