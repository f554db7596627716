#include "store/registry.h"

#include <string.h>
#include <strings.h>

static const struct {
	const char *scheme;
	const struct driver *driver;
} stores[] = {
	{ "file://", &file_driver },    { "gha://", &gha_driver }, { "http://", &webdav_driver },
	{ "https://", &webdav_driver }, { "s3://", &s3_driver },   { "az://", &azure_driver },
	{ "gs://", &gcs_driver },
};

/* The services whose signed URLs can be used as plain HTTP stores. */
static const struct remote_signer *const signers[] = { &azure_signer, &s3_signer, &s3_old_signer };

static const struct driver *find_scheme(const char *location)
{
	for (size_t i = 0; i < COUNT_OF(stores); i++)
		if (strncasecmp(location, stores[i].scheme, strlen(stores[i].scheme)) == 0)
			return stores[i].driver;
	return NULL;
}

bool store_is_location(const char *text)
{
	return strcmp(text, "-") == 0 || find_scheme(text);
}

/* Only the scheme is quoted: the rest may hold a secret. */
static void refuse_scheme(const char *location, size_t length, struct error *error)
{
	error_set(
		error, ERROR_USAGE,
		"cannot use a store that starts with '%.*s': give a directory, or a URL that starts with %s",
		(int)(length + 1 + strspn(location + length + 1, "/")), location, stores[0].scheme);
	for (size_t i = 1; i < COUNT_OF(stores); i++)
		error_set(error, ERROR_USAGE, "%s%s%s", error->message,
			  i + 1 < COUNT_OF(stores) ? ", " : " or ", stores[i].scheme);
}

const struct driver *registry_find(const char *location, struct error *error)
{
	const struct driver *driver = find_scheme(location);
	size_t length = strspn(location, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-");
	bool looks_like_url = length > 0 && text_starts_with(location + length, ":/");

	if (driver || !looks_like_url)
		return driver ? driver : &file_driver;
	refuse_scheme(location, length, error);
	return NULL;
}

const struct driver *registry_pipe(void)
{
	return &pipe_driver;
}

static bool has_parameter(const char *query, const char *name)
{
	for (; query; query = strchr(query, '&')) {
		query += *query == '&';
		if (strncasecmp(query, name, strlen(name)) == 0 && query[strlen(name)] == '=')
			return true;
	}
	return false;
}

const struct remote_signer *registry_find_signer(const char *query)
{
	for (size_t i = 0; i < COUNT_OF(signers); i++)
		for (const char *const *name = signers[i]->parameters; *name; name++)
			if (has_parameter(query, *name))
				return signers[i];
	return NULL;
}
