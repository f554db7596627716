#include "cli/output/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/escape.h"

#define RED "\033[1;31m"
#define YELLOW "\033[1;33m"
#define PLAIN "\033[0m"
#define ERASE_LINE "\r\033[K"

static int level;
static bool terminal, coloured;

/* Keeps lines whole, and guards `status_shown`. Not flockfile, which ThreadSanitizer cannot see. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool status_shown;

void log_init(int verbosity)
{
	static char buffer[BUFSIZ];
	const char *kind = getenv("TERM"), *no_colour = getenv("NO_COLOR");

	/* One write a line, so that jobs that share a log do not cut into each other's. */
	setvbuf(stderr, buffer, _IOFBF, sizeof(buffer));
	level = verbosity;
	terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
	coloured = terminal && !(no_colour && *no_colour);
}

bool log_is_terminal(void)
{
	return terminal;
}

static void begin_line(void)
{
	pthread_mutex_lock(&lock);
	if (status_shown)
		fputs(ERASE_LINE, stderr);
	status_shown = false;
}

static void end_line(const char *ending)
{
	fputs(ending, stderr);
	fflush(stderr);
	pthread_mutex_unlock(&lock);
}

static __attribute__((format(printf, 3, 0))) void print(const char *colour, const char *label,
							const char *format, va_list arguments)
{
	char text[8192];

	vsnprintf(text, sizeof(text), format, arguments);
	escape_hide_signatures(text);
	begin_line();
	if (label)
		fprintf(stderr, "%s%s%s ", coloured ? colour : "", label, coloured ? PLAIN : "");
	escape_print(stderr, text);
	end_line("\n");
}

void log_detail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (level > 0)
		print(NULL, NULL, format, arguments);
	va_end(arguments);
}

void log_info(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (level >= 0)
		print(NULL, NULL, format, arguments);
	va_end(arguments);
}

void log_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print(YELLOW, "cachepipe: warning:", format, arguments);
	va_end(arguments);
}

void log_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print(RED, "cachepipe:", format, arguments);
	va_end(arguments);
}

void log_status(const char *text)
{
	begin_line();
	fputs(text, stderr);
	status_shown = terminal;
	end_line(terminal ? "" : "\n");
}

void log_clear_status(void)
{
	begin_line();
	end_line("");
}

static void emit_warning(void *context, const char *message)
{
	(void)context;
	log_warning("%s", message);
}

const struct warnings log_warnings = { .emit = emit_warning };
