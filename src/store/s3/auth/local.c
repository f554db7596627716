/* The sources that are written down on the agent itself: variables, and the profile. */
#include "store/s3/auth/source.h"

#include "store/s3/auth/parse.h"

#define EXPORT_ADVICE                                                                                        \
	"set credential_process to `aws configure export-credentials --profile %s` in another profile"

enum credentials_result credentials_local_environment(const struct credentials_setup *setup,
						      struct credentials *credentials, struct cancel *cancel,
						      struct error *error)
{
	const char *access_key = credentials_setup_get(setup, "AWS_ACCESS_KEY_ID", NULL);
	const char *secret_key = credentials_setup_get(setup, "AWS_SECRET_ACCESS_KEY", NULL);
	const char *token = credentials_setup_get(setup, "AWS_SESSION_TOKEN", NULL);

	(void)cancel;
	if (!access_key && !secret_key)
		return credentials_none(error, "AWS_ACCESS_KEY_ID is not set");
	if (!access_key || !secret_key)
		return credentials_found_if(
			fail(error, ERROR_FAILED, "%s",
			     access_key ? "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not"
					: "AWS_SECRET_ACCESS_KEY is set, but AWS_ACCESS_KEY_ID is not"));
	return credentials_found_if(
		credentials_parse_parts(access_key, secret_key, token, NULL, credentials, error));
}

/* The first of `settings`, which end in NULL, that the profile has. */
static const char *first_present(const struct profile *profile, const char *const *settings)
{
	while (*settings && !profile_get(profile, *settings))
		settings++;
	return *settings;
}

static bool assume_role(const struct credentials_setup *setup, const struct profile *profile,
			struct credentials *credentials, struct cancel *cancel, struct error *error)
{
	const char *source =
		first_present(profile, (const char *[]){ "source_profile", "credential_source", NULL });
	struct credentials_role role = {
		.arn = profile_get(profile, "role_arn"),
		.session_name = profile_get(profile, "role_session_name"),
		.token_file = profile_get(profile, "web_identity_token_file"),
	};

	if (source)
		return fail(error, ERROR_FAILED,
			    "'%s' uses role_arn with %s, which is not supported (" EXPORT_ADVICE ")",
			    profile->name, source, profile->name);
	if (!role.token_file)
		return fail(error, ERROR_FAILED, "'%s' has role_arn, but no web_identity_token_file",
			    profile->name);
	return credentials_sts_assume(setup, &role, credentials, cancel, error);
}

/* The three parts are taken from one file, since a token belongs to its keys. */
static enum credentials_result take_keys(const struct credentials_setup *setup, const struct profile *profile,
					 struct credentials *credentials, struct error *error)
{
	for (enum profile_file file = 0; file < PROFILE_FILES; file++) {
		const char *access_key = profile_get_from(profile, file, "aws_access_key_id");
		const char *secret_key = profile_get_from(profile, file, "aws_secret_access_key");
		const char *token = profile_get_from(profile, file, "aws_session_token");

		if (access_key && secret_key)
			return credentials_found_if(credentials_parse_parts(access_key, secret_key, token,
									    NULL, credentials, error));
		if (access_key || secret_key)
			return credentials_found_if(
				fail(error, ERROR_FAILED, "'%s' in %s has no %s", profile->name,
				     setup->paths[file],
				     access_key ? "aws_secret_access_key" : "aws_access_key_id"));
	}
	return CREDENTIALS_NONE;
}

static enum credentials_result use_profile(const struct credentials_setup *setup,
					   const struct profile *profile, struct credentials *credentials,
					   struct cancel *cancel, struct error *error)
{
	/* Keys beside a role are only the means of assuming it. */
	if (profile_get(profile, "role_arn"))
		return credentials_found_if(assume_role(setup, profile, credentials, cancel, error));

	enum credentials_result result = take_keys(setup, profile, credentials, error);
	const char *command = profile_get(profile, "credential_process");
	const char *sign_in =
		first_present(profile, (const char *[]){ "sso_session", "sso_start_url", "sso_account_id",
							 "login_session", NULL });

	if (result != CREDENTIALS_NONE)
		return result;
	if (command)
		return credentials_found_if(credentials_process_run(command, credentials, cancel, error));
	if (sign_in)
		return credentials_found_if(
			fail(error, ERROR_FAILED,
			     "'%s' signs in with %s, which is not supported (" EXPORT_ADVICE ")",
			     profile->name, sign_in, profile->name));
	return CREDENTIALS_NONE;
}

/* The files are read again, so that keys which something else has renewed in them are picked up. */
enum credentials_result credentials_local_profile(const struct credentials_setup *setup,
						  struct credentials *credentials, struct cancel *cancel,
						  struct error *error)
{
	enum credentials_result result = CREDENTIALS_FAILED;
	const char *name = setup->profile.name;
	struct buffer looked = { 0 };
	struct profile profile;

	if (credentials_setup_read_profile(setup, &profile, &looked, error))
		result = use_profile(setup, &profile, credentials, cancel, error);
	if (result == CREDENTIALS_NONE && !profile.exists && setup->profile_was_named) {
		error_set(error, ERROR_FAILED,
			  "there is no profile '%s' in %s; "
			  "it would be [%s] in the credentials file, or [profile %s] in the config file",
			  name, buffer_text(&looked), name, name);
		result = CREDENTIALS_FAILED;
	} else if (result == CREDENTIALS_NONE) {
		error_set(error, ERROR_FAILED, "no %sprofile '%s' in %s",
			  profile.exists ? "keys for the " : "", name, buffer_text(&looked));
	}
	profile_free(&profile);
	buffer_free(&looked);
	return result;
}
