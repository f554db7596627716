/* The sources that are written down on the agent itself: variables, and the profile. */
#include "store/s3/auth/source.h"

#include <string.h>
#include <strings.h>

#include "store/s3/auth/parse.h"

#define EXPORT_ADVICE                                                                                        \
	"set credential_process to `aws configure export-credentials --profile %s` in another profile"

/* Of profiles that each name the next as their source_profile. */
#define LONGEST_CHAIN 16

static enum credentials_result keys_in_variables(const void *settings, struct credentials *credentials,
						 struct cancel *cancel, struct error *error)
{
	const char *access_key = credentials_setup_get(settings, "AWS_ACCESS_KEY_ID", NULL);
	const char *secret_key = credentials_setup_get(settings, "AWS_SECRET_ACCESS_KEY", NULL);
	const char *token = credentials_setup_get(settings, "AWS_SESSION_TOKEN", NULL);

	(void)cancel;
	if (!access_key && !secret_key)
		return credentials_none(error, "AWS_ACCESS_KEY_ID is not set");
	if (!secret_key)
		return credentials_failed(error,
					  "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
	if (!access_key)
		return credentials_failed(error,
					  "AWS_SECRET_ACCESS_KEY is set, but AWS_ACCESS_KEY_ID is not");
	return credentials_found_if(
		credentials_parse_parts(access_key, secret_key, token, NULL, credentials, error));
}

enum credentials_result credentials_local_environment(const void *settings, struct credentials *credentials,
						      struct cancel *cancel, struct error *error)
{
	const struct credentials_setup *setup = settings;
	const char *source = profile_get(&setup->profile, "credential_source");

	if (profile_get(&setup->profile, "role_arn") && source && strcasecmp(source, "Environment") == 0)
		return credentials_none(error, "the keys in the environment serve the profile's role");
	return keys_in_variables(setup, credentials, cancel, error);
}

/* A profile in use, and the one whose role it is the source of. */
struct link {
	const struct credentials_setup *setup;
	struct cancel *cancel;
	struct profile profile;
	const struct link *served; /* NULL for the profile that the user chose. */
};

static enum credentials_result use_named_profile(struct link *link, const char *name,
						 struct credentials *credentials, struct error *error);

/* The three parts are taken from one file, since a token belongs to its keys. */
static enum credentials_result take_keys(const struct link *link, struct credentials *credentials,
					 struct error *error)
{
	const struct profile *profile = &link->profile;

	for (enum profile_file file = 0; file < PROFILE_FILES; file++) {
		const char *access_key = profile_get_from(profile, file, "aws_access_key_id");
		const char *secret_key = profile_get_from(profile, file, "aws_secret_access_key");
		const char *token = profile_get_from(profile, file, "aws_session_token");

		if (access_key && secret_key)
			return credentials_found_if(credentials_parse_parts(access_key, secret_key, token,
									    NULL, credentials, error));
		if (access_key || secret_key)
			return credentials_failed(error, "'%s' in %s has no %s", profile->name,
						  link->setup->paths[file],
						  access_key ? "aws_secret_access_key" : "aws_access_key_id");
	}
	return CREDENTIALS_NONE;
}

static bool use_credential_source(const struct link *link, const char *name, struct credentials *caller,
				  struct error *error)
{
	static const struct credentials_source sources[] = {
		{ .name = "Environment", .fetch = keys_in_variables },
		{ .name = "EcsContainer", .fetch = credentials_agent_container },
		{ .name = "Ec2InstanceMetadata", .fetch = credentials_agent_instance },
	};

	for (size_t i = 0; i < COUNT_OF(sources); i++)
		if (strcasecmp(name, sources[i].name) == 0)
			return sources[i].fetch(link->setup, caller, link->cancel, error) ==
				       CREDENTIALS_FOUND ||
			       fail(error, error->kind, "the credential_source of '%s' is %s: %s",
				    link->profile.name, sources[i].name, error->message);
	return fail(error, ERROR_FAILED,
		    "the credential_source of '%s' must be Environment, EcsContainer or Ec2InstanceMetadata",
		    link->profile.name);
}

static bool use_source_profile(const struct link *link, const char *name, struct credentials *caller,
			       struct error *error)
{
	struct link source = { .setup = link->setup, .cancel = link->cancel, .served = link };
	unsigned length = 0;

	for (const struct link *each = link; each; each = each->served)
		length++;
	if (length >= LONGEST_CHAIN)
		return fail(error, ERROR_FAILED,
			    "source_profile leads in a circle, or through over %d profiles, at '%s'",
			    LONGEST_CHAIN, name);
	return use_named_profile(&source, name, caller, error) == CREDENTIALS_FOUND;
}

static bool assume_role(const struct link *link, struct credentials *credentials, struct error *error)
{
	const struct profile *profile = &link->profile;
	const char *source_profile = profile_get(profile, "source_profile");
	const char *credential_source = profile_get(profile, "credential_source");
	struct credentials_role role = {
		.arn = profile_get(profile, "role_arn"),
		.session_name = profile_get(profile, "role_session_name"),
		.external_id = profile_get(profile, "external_id"),
		.duration = profile_get(profile, "duration_seconds"),
		.token_file = profile_get(profile, "web_identity_token_file"),
	};

	if (role.token_file)
		return credentials_sts_assume(link->setup, &role, credentials, link->cancel, error);
	if (!source_profile == !credential_source)
		return fail(
			error, ERROR_FAILED,
			"'%s' has role_arn, and so needs exactly one of source_profile, credential_source "
			"and web_identity_token_file",
			profile->name);
	if (profile_get(profile, "mfa_serial"))
		return fail(error, ERROR_FAILED,
			    "'%s' has mfa_serial, and nobody is there to type a code (" EXPORT_ADVICE ")",
			    profile->name, profile->name);

	struct credentials caller = { 0 };
	bool ok = source_profile ? use_source_profile(link, source_profile, &caller, error)
				 : use_credential_source(link, credential_source, &caller, error);

	role.caller = &caller;
	if (ok)
		ok = credentials_sts_assume(link->setup, &role, credentials, link->cancel, error);
	credentials_free(&caller);
	return ok;
}

static const char *sign_in_setting(const struct profile *profile)
{
	static const char *const settings[] = { "sso_session", "sso_start_url", "sso_account_id",
						"login_session" };

	for (size_t i = 0; i < COUNT_OF(settings); i++)
		if (profile_get(profile, settings[i]))
			return settings[i];
	return NULL;
}

/*
 * In the profile that the user chose, keys beside a role are only the means of assuming it. In a source
 * profile the keys win, which is what lets a profile be its own source.
 */
static enum credentials_result use_profile(const struct link *link, struct credentials *credentials,
					   struct error *error)
{
	const struct profile *profile = &link->profile;
	bool has_role = profile_get(profile, "role_arn") != NULL;
	const char *command = profile_get(profile, "credential_process");
	const char *sign_in = sign_in_setting(profile);

	if (!has_role || link->served) {
		enum credentials_result result = take_keys(link, credentials, error);

		if (result != CREDENTIALS_NONE)
			return result;
	}
	if (has_role)
		return credentials_found_if(assume_role(link, credentials, error));
	if (command)
		return credentials_found_if(
			credentials_process_run(command, credentials, link->cancel, error));
	if (sign_in)
		return credentials_failed(error,
					  "'%s' signs in with %s, which is not supported (" EXPORT_ADVICE ")",
					  profile->name, sign_in, profile->name);
	return CREDENTIALS_NONE;
}

/* The files are read again, so that keys which something else has renewed in them are picked up. */
static enum credentials_result use_named_profile(struct link *link, const char *name,
						 struct credentials *credentials, struct error *error)
{
	enum credentials_result result = CREDENTIALS_FAILED;
	bool must_exist = link->served || link->setup->profile_was_named;
	struct buffer looked = { 0 };

	if (credentials_setup_read_profile(link->setup, name, &link->profile, &looked, error))
		result = use_profile(link, credentials, error);
	if (result == CREDENTIALS_NONE && must_exist && !link->profile.exists)
		result = credentials_failed(
			error,
			"there is no profile '%s' in %s; "
			"it would be [%s] in the credentials file, or [profile %s] in the config file",
			name, buffer_text(&looked), name, name);
	else if (result == CREDENTIALS_NONE)
		result = credentials_none(error, "no %sprofile '%s' in %s",
					  link->profile.exists ? "keys for the " : "", name,
					  buffer_text(&looked));
	profile_free(&link->profile);
	buffer_free(&looked);
	return result;
}

enum credentials_result credentials_local_profile(const void *settings, struct credentials *credentials,
						  struct cancel *cancel, struct error *error)
{
	struct link link = { .setup = settings, .cancel = cancel };

	return use_named_profile(&link, link.setup->profile.name, credentials, error);
}
