#include "store/remote/bucket.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"

/* Servers allow 15 minutes, and a Date is only good to the second. */
#define TELLING_SKEW (240 * SECOND)

bool remote_read_bucket(struct backend *backend, const char *wanted, char **bucket, char **prefix,
			struct error *error)
{
	bool one = backend_has(backend, STORE_ONE_OBJECT);
	char *name = strstr(backend->name, "://") + strlen("://");
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._");

	if (length == 0 || *name == '.' || (name[length] != '/' && name[length] != '\0'))
		return fail(error, ERROR_USAGE, "cannot use the URL: %.*s must be followed by %s",
			    (int)(name - backend->name), backend->name, wanted);
	if (!one)
		url_trim_slashes(name, 0);

	const char *path = name + length + (name[length] == '/');

	if (driver_has_odd_segment(path))
		return fail(error, ERROR_USAGE, "cannot use %s: its path has an empty, '.' or '..' segment",
			    backend->name);
	if (one && (!*path || path[strlen(path) - 1] == '/'))
		return fail(error, ERROR_USAGE, "cannot use %s as a key: it names no object", backend->name);
	*bucket = text_copy_part(name, length);
	*prefix = text_printf("%s%s", path, one || !*path ? "" : "/");
	return true;
}

void remote_warn_of_endpoint(const struct backend *backend, const char *variable)
{
	if (backend->config.endpoint && !backend->is_stranger)
		warning(backend->config.warnings, "--endpoint is only for s3://; for %s, set %s",
			backend->name, variable);
}

bool remote_correct_clock(const struct remote_request *request, _Atomic int64_t *skew)
{
	int64_t date = reply_date(transport_header(&request->reply, "Date"));

	if (!date || !request->signing.time || llabs(date - request->signing.time) < TELLING_SKEW)
		return false;
	*skew = date - clock_wall();
	return true;
}

enum store_result remote_find_mark(const struct call *call, const char *header, const char *mark)
{
	struct error ignored;
	struct call aside = call_aside(call, &ignored);
	struct remote_request request = { .call = &aside };
	struct look look = { 0 };
	enum store_result result = remote_look(&request, &look);
	const char *found = transport_header(&request.reply, header);
	bool is_ours = found && strcmp(found, mark) == 0;

	return remote_finish(&request, result == STORE_OK && !is_ours ? STORE_EXISTS : result);
}
