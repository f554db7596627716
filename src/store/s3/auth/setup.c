#include "store/s3/auth/setup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/text/textfile.h"
#include "store/identity/variables.h"

#define LARGEST_FILE (16 * MIB)

const char *credentials_setup_get(const struct credentials_setup *setup, const char *variable,
				  const char *setting)
{
	const char *value = variable ? variables_get(&setup->variables, variable) : NULL;

	return value || !setting ? value : profile_get(&setup->profile, setting);
}

bool credentials_setup_is_true(const struct credentials_setup *setup, const char *variable,
			       const char *setting)
{
	const char *value = credentials_setup_get(setup, variable, setting);

	return value && strcasecmp(value, "true") == 0;
}

struct endpoint_variant credentials_setup_variant(const struct credentials_setup *setup)
{
	return (struct endpoint_variant){
		.fips = credentials_setup_is_true(setup, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"),
		.dual_stack = credentials_setup_is_true(setup, "AWS_USE_DUALSTACK_ENDPOINT",
							"use_dualstack_endpoint"),
	};
}

static const char *either(const char *first, const char *second)
{
	return first ? first : second;
}

const char *credentials_setup_endpoint(const struct credentials_setup *setup, const char *variable,
				       const char *setting)
{
	if (credentials_setup_is_true(setup, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
				      "ignore_configured_endpoint_urls"))
		return NULL;
	return either(either(credentials_setup_get(setup, variable, NULL),
			     credentials_setup_get(setup, "AWS_ENDPOINT_URL", setting)),
		      profile_get(&setup->profile, "endpoint_url"));
}

static void locate(struct credentials_setup *setup, enum profile_file file, const char *variable,
		   const char *usual)
{
	const char *path = either(credentials_setup_get(setup, variable, NULL), usual);
	const char *home = home_directory();

	if (!text_starts_with(path, "~/"))
		setup->paths[file] = text_copy(path);
	else if (home)
		setup->paths[file] = text_printf("%s%s", home, path + 1);
}

static bool read_file(const char *path, enum profile_file file, struct profile *profile,
		      struct buffer *looked, struct error *error)
{
	struct buffer text = { 0 };
	const char *note = "";
	bool ok = true;

	if (textfile_read(path, LARGEST_FILE, &text))
		ok = profile_parse(profile, file, path, (char *)text.data, text.size, error);
	else if (errno == ENOENT || errno == ENOTDIR)
		note = " (missing)";
	else if (errno == EACCES) /* Containers often run as a user who cannot enter the image's $HOME. */
		note = " (not readable)";
	else
		ok = fail_errno(error, "cannot read %s", path);
	if (text.data)
		explicit_bzero(text.data, text.size);
	buffer_free(&text);
	if (looked)
		buffer_printf(looked, "%s%s%s", looked->size ? " or " : "", path, note);
	return ok;
}

bool credentials_setup_read_profile(const struct credentials_setup *setup, const char *name,
				    struct profile *profile, struct buffer *looked, struct error *error)
{
	*profile = (struct profile){ .name = name };
	for (enum profile_file file = 0; file < PROFILE_FILES; file++)
		if (setup->paths[file] && !read_file(setup->paths[file], file, profile, looked, error))
			return false;
	if (looked && looked->size == 0)
		buffer_printf(looked, "~/.aws (HOME is not set)");
	return true;
}

bool credentials_setup_load(struct credentials_setup *setup, const struct store_config *config,
			    struct error *error)
{
	*setup = (struct credentials_setup){ .config = config };
	variables_copy(&setup->variables, "AWS_");
	locate(setup, PROFILE_CREDENTIALS, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
	locate(setup, PROFILE_CONFIG, "AWS_CONFIG_FILE", "~/.aws/config");

	const char *name = either(credentials_setup_get(setup, "AWS_PROFILE", NULL),
				  credentials_setup_get(setup, "AWS_DEFAULT_PROFILE", NULL));

	setup->profile_was_named = name && strcmp(name, "default") != 0;
	if (!credentials_setup_read_profile(setup, either(name, "default"), &setup->profile, NULL, error))
		return false;
	setup->settings = (struct credentials_settings){
		.region = either(config->region,
				 either(credentials_setup_get(setup, "AWS_REGION", NULL),
					credentials_setup_get(setup, "AWS_DEFAULT_REGION", "region"))),
		.endpoint = either(config->endpoint, credentials_setup_endpoint(setup, "AWS_ENDPOINT_URL_S3",
										"s3.endpoint_url")),
		.ca_bundle =
			either(config->cacert, credentials_setup_get(setup, "AWS_CA_BUNDLE", "ca_bundle")),
		.addressing = either(config->addressing, profile_get(&setup->profile, "s3.addressing_style")),
		.variant = credentials_setup_variant(setup),
	};
	if (credentials_setup_is_true(setup, NULL, "s3.use_dualstack_endpoint"))
		setup->settings.variant.dual_stack = true;
	return true;
}

void credentials_setup_free(struct credentials_setup *setup)
{
	profile_free(&setup->profile);
	for (enum profile_file file = 0; file < PROFILE_FILES; file++)
		free(setup->paths[file]);
	strings_free(&setup->variables);
}
