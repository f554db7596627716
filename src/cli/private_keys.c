#include "cli/private_keys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/os/process.h"
#include "cachepipe/base/secret.h"
#include "cli/output/log.h"

#define SIGN_VARIABLE "CACHEPIPE_SIGN_KEY"
#define TRUST_VARIABLE "CACHEPIPE_TRUST"
#define ENCRYPT_VARIABLE "CACHEPIPE_ENCRYPT_KEY"

/* /proc shows the memory that the environment came in, so the value is overwritten there. */
static void empty_variable(const char *start)
{
	for (char **each = environ; *each; each++)
		if (text_starts_with(*each, start))
			explicit_bzero(*each + strlen(start), strlen(*each) - strlen(start));
}

/* The value of an option lies in the memory of the command line, which /proc shows to every user. */
static void move_option(struct options *options, const char **value)
{
	char *given = (char *)*value;

	if (!given)
		return;
	strings_add(&options->copies, given);
	*value = options->copies.items[options->copies.count - 1];
	explicit_bzero(given, strlen(given));
}

void private_keys_hide(struct options *options)
{
	empty_variable(SIGN_VARIABLE "=");
	empty_variable(ENCRYPT_VARIABLE "=");
	unsetenv(SIGN_VARIABLE);
	if (options->encrypt_key && setenv(ENCRYPT_VARIABLE, "", true) != 0)
		memory_exhausted();
	move_option(options, &options->sign_key);
	move_option(options, &options->encrypt_key);
}

/* No core dump holds a key then, and the command of `run` cannot read one from this process. */
static bool guard_memory(struct error *error)
{
	return os_hide_memory() ||
	       fail(error, ERROR_USAGE, "cannot keep the private key from other processes: %m");
}

/* CI systems leave a secret empty where they withhold it, and where its name is misspelt. */
static void warn_of_empty_variables(const struct options *options)
{
	if (options->is_encrypt_key_withheld)
		log_warning(ENCRYPT_VARIABLE
			    " is empty, so the store is read-only, and no encrypted cache is found");
	if (!options_moves_archives(options))
		return;
	if (options->has_sign_key_variable && !options->sign_key)
		log_warning(SIGN_VARIABLE " is empty, so nothing is signed");
	if (getenv(TRUST_VARIABLE) && options->trusted.count == 0 && !options->sign_key)
		log_warning(TRUST_VARIABLE " is empty, so no signature is checked");
}

static bool load_trust(const struct options *options, struct trust *trust, struct error *error)
{
	if (options->sign_key && !guard_memory(error))
		return false;
	if (options->sign_key &&
	    !trust_add_private_key(trust, "--sign-key (" SIGN_VARIABLE ")", options->sign_key, error))
		return false;
	for (size_t i = 0; i < options->trusted.count; i++)
		if (!trust_add_public_keys(trust, "--trust (" TRUST_VARIABLE ")", options->trusted.items[i],
					   error))
			return false;
	return true;
}

static bool load_encryption(const char *source, struct encryption *encryption, struct error *error)
{
	if (!guard_memory(error))
		return false;
	if (!encryption_load(encryption, "--encrypt-key (" ENCRYPT_VARIABLE ")", source, error))
		return false;
	for (size_t i = 0; i < encryption->identities.count; i++)
		secret_remember("the encryption key", encryption->identities.items[i].text);
	return true;
}

bool private_keys_load(const struct options *options, struct agent *agent, struct error *error)
{
	warn_of_empty_variables(options);
	if (options->encrypt_key && !load_encryption(options->encrypt_key, &agent->encryption, error))
		return false;
	return !options_moves_archives(options) || load_trust(options, &agent->trust, error);
}

bool private_keys_generate(struct error *error)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };
	struct stat output;

	if (!encryption_make_key(&text, error))
		return false;
	if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode) && (output.st_mode & S_IROTH))
		log_warning("the key goes to a file that every user may read (chmod 600 it)");
	fputs(buffer_text(&text), stdout);
	return true;
}
