#include "cachepipe/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MESSAGE_SIZE sizeof(((struct error *)0)->message)

/* Room for a message that quotes three of the longest paths. */
#define DRAFT_SIZE (16 * 1024)

/* The cause and the advice come last, so it is the middle of a long name that gives way. */
static void shorten(char *message, const char *draft)
{
	const size_t half = (MESSAGE_SIZE - sizeof("...")) / 2;
	size_t length = strlen(draft);

	if (length < MESSAGE_SIZE)
		memcpy(message, draft, length + 1);
	else
		snprintf(message, MESSAGE_SIZE, "%.*s...%.*s", (int)half, draft, (int)half,
			 draft + length - half);
}

static __attribute__((format(printf, 3, 0))) void compose(char *message, const char *cause,
							  const char *format, va_list arguments)
{
	char draft[DRAFT_SIZE] = "";

	vsnprintf(draft, sizeof(draft), format, arguments);
	if (cause) {
		size_t length = strlen(draft);

		snprintf(draft + length, sizeof(draft) - length, ": %s", cause);
	}
	shorten(message, draft);
}

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	compose(error->message, NULL, format, arguments);
	va_end(arguments);
	error->kind = kind;
}

void error_set_errno(struct error *error, const char *format, ...)
{
	int cause = errno;
	va_list arguments;

	va_start(arguments, format);
	compose(error->message, strerror(cause), format, arguments);
	va_end(arguments);
	error->kind = ERROR_FAILED;
	errno = cause;
}

void warning(const struct warnings *warnings, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list arguments;

	if (!warnings || !warnings->emit)
		return;
	va_start(arguments, format);
	compose(message, NULL, format, arguments);
	va_end(arguments);
	warnings->emit(warnings->context, message);
}
