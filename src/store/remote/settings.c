/* What the user sets for any remote store: certificates and headers. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "store/remote/remote.h"

static bool check_readable(const char *what, const char *path, struct error *error)
{
	if (!path || access(path, R_OK) == 0)
		return true;
	error_set_errno(error, "cannot read the %s %s", what, path);
	error->kind = ERROR_USAGE;
	return false;
}

static bool check_certificates(const struct store_config *config, const char *cacert, struct error *error)
{
	if (config->cert_key && !config->cert)
		return fail(error, ERROR_USAGE, "--cert-key needs --cert");
	return check_readable("CA file", cacert, error) &&
	       check_readable("client certificate", config->cert, error) &&
	       check_readable("client certificate's key", config->cert_key, error);
}

/* A pasted secret often ends in a newline; one inside would start another header. */
bool remote_add_user_header(struct remote_store *remote, const char *name, const char *scheme,
			    const char *value, struct error *error)
{
	static const char blank[] = " \t\r\n";
	int name_length = (int)strcspn(name, ":");

	value += strspn(value, blank);

	size_t length = strlen(value);

	while (length > 0 && strchr(blank, value[length - 1]))
		length--;
	if (strcspn(value, "\r\n") < length)
		return fail(error, ERROR_USAGE, "the header %.*s has a line break in its value", name_length,
			    name);
	strings_addf(&remote->user_headers, "%.*s: %s%.*s", name_length, name, scheme, (int)length, value);
	return true;
}

static bool have_one_name(const char *header, const char *other)
{
	return strncasecmp(header, other, strcspn(other, ":") + 1) == 0;
}

bool remote_has_user_header(const struct remote_store *remote, const char *header)
{
	for (size_t i = 0; i < remote->user_headers.count; i++)
		if (have_one_name(remote->user_headers.items[i], header))
			return true;
	return false;
}

/* Authorization cannot be meant for a store that signs its own requests, and so goes where a token would. */
static bool is_meant_for(const struct remote_store *remote, const char *header)
{
	if (have_one_name(header, "Authorization:"))
		return remote->dialect->takes_authorization;
	return !remote->backend.is_stranger;
}

static bool take_headers(struct remote_store *remote, struct error *error)
{
	const struct strings *headers = &remote->backend.config.headers;

	for (size_t i = 0; i < headers->count; i++) {
		const char *header = headers->items[i];
		size_t length = strcspn(header, ": \t\r\n");

		if (length == 0 || header[length] != ':')
			return fail(error, ERROR_USAGE, "a header must be written as 'Name: value'");
		if (is_meant_for(remote, header) &&
		    !remote_add_user_header(remote, header, "", header + length + 1, error))
			return false;
	}
	return true;
}

bool remote_open(struct remote_store *remote, const struct remote_dialect *dialect, const char *cacert,
		 struct error *error)
{
	remote->dialect = dialect;
	remote->cacert = cacert;
	if (!check_certificates(&remote->backend.config, cacert, error) || !take_headers(remote, error))
		return false;
	remote->backend.transport = transport_open();
	return true;
}

void remote_close(struct remote_store *remote)
{
	strings_free(&remote->user_headers);
}
