#include "cachepipe/job/encryption.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/text/textfile.h"

#define KEY_FILE_LIMIT MIB

/* A key has 58 letters and digits in a row. A name with this many may be a piece of one. */
#define SUSPICIOUS_RUN 20

static bool starts_like_key(const char *text)
{
	return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789") >=
	       SUSPICIOUS_RUN;
}

static bool may_hold_key(const char *text)
{
	while (*text && !starts_like_key(text))
		text++;
	return *text != '\0';
}

/* A file may well be called age-secret-key-1.txt. */
static bool is_key_text(const char *source)
{
	const char *prefix = strcasestr(source, AGE_SECRET_PREFIX);
	bool is_recipient = text_starts_with(source, "age1") && starts_like_key(source);

	return strpbrk(source, "\r\n") || source[0] == '#' || is_recipient ||
	       (prefix && may_hold_key(prefix));
}

static bool read_file(const char *origin, const char *path, struct buffer *text, struct error *error)
{
	if (textfile_read(path, KEY_FILE_LIMIT, text))
		return !memchr(text->data, '\0', text->size) ||
		       fail(error, ERROR_USAGE, "%s: %s is binary or UTF-16 (save it as UTF-8)", origin,
			    path);
	if (may_hold_key(path) || strcasestr(path, AGE_SECRET_PREFIX "1"))
		return fail(error, ERROR_USAGE,
			    "%s is neither an identity, which starts with " AGE_SECRET_PREFIX
			    "1, nor the name of a file that can be read (%m)",
			    origin);
	return fail(error, ERROR_USAGE, "%s: cannot read %s: %m", origin, path);
}

static bool read_source(struct encryption *encryption, const char *origin, const char *source,
			struct buffer *text, struct error *error)
{
	if (is_key_text(source)) {
		buffer_add(text, source, strlen(source));
		return true;
	}
	encryption->key_file = home_expand(source, error);
	return encryption->key_file && read_file(origin, encryption->key_file, text, error);
}

bool encryption_load(struct encryption *encryption, const char *origin, const char *source,
		     struct error *error)
{
	struct buffer text = { 0 };
	bool ok = read_source(encryption, origin, source, &text, error);

	if (ok && !age_identities_parse((char *)text.data, &encryption->identities, error)) {
		const char *file = encryption->key_file;

		if (error->kind != ERROR_USAGE)
			ok = fail(error, ERROR_USAGE, "%s: %s", origin, error->message);
		else
			ok = fail(error, ERROR_USAGE, "%s%s%s %s", origin, file ? ": " : "", file ? file : "",
				  error->message);
	}
	if (text.data)
		explicit_bzero(text.data, text.capacity);
	buffer_free(&text);
	if (!ok)
		error->kind = ERROR_USAGE;
	return ok;
}

void encryption_free(struct encryption *encryption)
{
	age_identities_free(&encryption->identities);
	free(encryption->key_file);
	encryption->key_file = NULL;
}

bool encryption_make_key(struct buffer *text, struct error *error)
{
	struct age_identity identity;

	if (!age_identity_generate(&identity, error))
		return false;
	buffer_printf(text, "# public key: %s\n# store: @age/%s\n%s\n", identity.recipient,
		      identity.fingerprint, identity.text);
	return true;
}
