/* Absolute paths. Each function that returns a path returns a new string. */
#pragma once

#include "cachepipe/base/buffer.h"

/* Drops "." and repeated slashes, and lets ".." cancel the part before it. Relative paths work too. */
char *path_normal(const char *path);

/* Puts the working directory before a relative path. Returns NULL, with `errno` set, if that is gone. */
char *path_absolute(const char *path);

/* Follows every symlink, dangling ones too; the path need not exist. Returns NULL with `errno` on failure. */
char *path_resolve(const char *path);

/* The same for a normal path, but for its last part. */
char *path_resolve_parent(const char *path);

/* `path` relative to `top`, which is "." for `top` itself; NULL if it lies outside. Both are normal. */
const char *path_within(const char *path, const char *top);

/* Whether one of `paths` is the one that `relative`, which may be NULL, leads to from `top`. */
bool path_is_among(const struct strings *paths, const char *top, const char *relative);

/* Cuts the last part off a normal path, in place. "/" stays. */
void path_to_parent(char *path);
