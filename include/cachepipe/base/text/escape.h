/* Making names, which may be any bytes, safe to put into logs, JSON and shell commands. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Writes `text` with control characters and bytes that are not UTF-8 as \n, \r, \t or \xNN. */
void escape_print(FILE *file, const char *text);

/*
 * Returns a JSON string, with each byte that is not UTF-8 spelled \xNN, or JSON's null for NULL. Like
 * jansson's own constructors, it returns NULL if memory is short.
 */
json_t *escape_json(const char *text);

/* Returns `text` in single quotes, as one word of a POSIX shell, in a new string. */
char *escape_for_shell(const char *text);

/* Overwrites the secrets of a signed URL with stars, in case one was given as a key by mistake. */
void escape_hide_signatures(char *text);
