#include "cli/output/log.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/text/escape.h"
#include "cachepipe/base/thread.h"

#define RED "\033[1;31m"
#define YELLOW "\033[1;33m"
#define PLAIN "\033[0m"
#define ERASE_LINE "\r\033[K"

#define PATIENCE_MS 100

static int level;
static atomic_bool in_hurry;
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

void log_set_hurried(bool hurried)
{
	in_hurry = hurried;
}

static bool await_room(void)
{
	struct pollfd out = { .fd = STDERR_FILENO, .events = POLLOUT };
	static bool was_full; /* Under `lock`. Only the first of the dropped lines is waited for. */

	do
		was_full = poll(&out, 1, was_full && in_hurry ? 0 : PATIENCE_MS) == 0;
	while (was_full && !in_hurry);
	return !was_full;
}

/* False if the line is to be dropped. */
static bool begin_line(void)
{
	pthread_mutex_lock(&lock);
	if (!await_room()) {
		pthread_mutex_unlock(&lock);
		return false;
	}
	if (status_shown)
		fputs(ERASE_LINE, stderr);
	status_shown = false;
	return true;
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
	if (!begin_line())
		return;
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
	if (!begin_line())
		return;
	fputs(text, stderr);
	status_shown = terminal;
	end_line(terminal ? "" : "\n");
}

void log_clear_status(void)
{
	if (terminal && begin_line())
		end_line("");
}

static void emit_warning(void *context, const char *message)
{
	const char *cache = thread_owner()->job;

	(void)context;
	if (cache)
		log_warning("%s: %s", cache, message);
	else
		log_warning("%s", message);
}

const struct warnings log_warnings = { .emit = emit_warning };

static void emit_detail(void *context, const char *message)
{
	(void)context;
	log_detail("%s", message);
}

const struct warnings log_details = { .emit = emit_detail };
