/*
 * Errors are values. A function that can fail takes a `struct error *` last and returns false (or NULL)
 * having filled it in, so that failing is one statement: `return fail(error, ...)`.
 */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

enum error_kind {
	ERROR_NONE,
	ERROR_FAILED,   /* The store and the destination are as they were. */
	ERROR_USAGE,    /* The caller asked for something impossible. */
	ERROR_DENIED,   /* A store will not let this user do it, or will not say that an object is missing. */
	ERROR_CORRUPT,  /* The object is damaged, or is no archive: saving it again would help. */
	ERROR_UNUSABLE, /* The cache lacks a sound pack, or a trusted signature: it is as good as absent. */
	ERROR_TOO_NEW,  /* The archive needs a later cachepipe. */
	ERROR_PARTIAL,  /* The destination is partly updated. */
	ERROR_CHANGED,  /* The tree on disk changed under the job, which may start again. */
	ERROR_REPLACED, /* The stored object was replaced or removed, and may be read afresh. */
	ERROR_REUPLOAD, /* The upload cannot go on as it began, but a new one may succeed. */
	ERROR_CANCELLED, /* A signal arrived, or a deadline passed. */
};

struct error {
	enum error_kind kind;
	/* What failed, on what, why, and what to do. Raw bytes: whoever prints it escapes it. */
	char message[2048];
};

/* Fills `error` in. A message that is too long loses its middle. `error->message` may be an argument. */
void error_set(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* Sets ERROR_FAILED, and puts ": " and the text of `errno` after the message. `errno` is kept. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* These set the error and are false, so that a function can return them. */
#define fail(...) (error_set(__VA_ARGS__), error_false())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_false())
#define fail_memory(error) fail(error, ERROR_FAILED, "out of memory")

static inline bool error_false(void)
{
	return false;
}

/* The lower layers never print, and send their warnings here. Any thread may call `emit`. */
struct warnings {
	void (*emit)(void *context, const char *message);
	void *context;
};

/* Does nothing if `warnings` is NULL or has no `emit`. */
void warning(const struct warnings *warnings, const char *format, ...) PRINTF_LIKE(2);
