/* Names are bytes, but logs and JSON are text. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Writes `text` with control characters and bytes that are not UTF-8 as \n, \r, \t or \xNN. */
void escape_print(FILE *file, const char *text);

/* A JSON string, with each byte that is not UTF-8 spelled \xNN; null for NULL. NULL if out of memory. */
json_t *escape_json(const char *text);

/* `text` as one word of a POSIX shell, in single quotes, as a new string. */
char *escape_for_shell(const char *text);

/* Stars out the secrets of a signed URL, which would be shown if it were given as a key by mistake. */
void escape_hide_signatures(char *text);
