#include "cli/private_keys.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/output/log.h"

#define KEY_VARIABLE "CACHEPIPE_SIGN_KEY"
#define TRUST_VARIABLE "CACHEPIPE_TRUST"

void signing_hide_variable(void)
{
	for (char **each = environ; *each; each++) {
		if (text_starts_with(*each, KEY_VARIABLE "=")) {
			char *value = *each + strlen(KEY_VARIABLE "=");

			explicit_bzero(value, strlen(value));
		}
	}
	unsetenv(KEY_VARIABLE);
}

/* CI systems leave a secret empty where they withhold it, and where its name is misspelt. */
static void warn_of_empty_variables(const struct options *options)
{
	if (options->has_sign_key_variable && !options->sign_key)
		log_warning(KEY_VARIABLE " is empty, so nothing is signed");
	if (getenv(TRUST_VARIABLE) && options->trusted.count == 0 && !options->sign_key)
		log_warning(TRUST_VARIABLE " is empty, so no signature is checked");
}

static bool load_private_key(const struct options *options, struct trust *trust, struct error *error)
{
	/* No core dump holds the key then, and the command of `run` cannot read it from this process. */
	if (prctl(PR_SET_DUMPABLE, 0) != 0)
		return fail(error, ERROR_USAGE, "cannot keep the signing key from other processes: %m");
	return trust_add_private_key(trust, "--sign-key (" KEY_VARIABLE ")", options->sign_key, error);
}

bool signing_load(const struct options *options, struct trust *trust, struct error *error)
{
	if (!options_moves_archives(options))
		return true;
	warn_of_empty_variables(options);
	if (options->sign_key && !load_private_key(options, trust, error))
		return false;
	for (size_t i = 0; i < options->trusted.count; i++)
		if (!trust_add_public_keys(trust, "--trust (" TRUST_VARIABLE ")", options->trusted.items[i],
					   error))
			return false;
	return true;
}
