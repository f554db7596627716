/*
 * A secret is found in one of three ways: it is the value of something that is named like a secret, the
 * password of a URL, or a private key in PEM. Tools keep them in a dozen formats (INI, TOML, YAML, JSON, XML,
 * netrc, options), but all of those put a name just before its value. So one loose reader serves them all,
 * and needs no file to be well formed.
 *
 * To look for a value that innocent files also hold would keep those out of the cache, so words, numbers and
 * paths are passed over.
 */
#include "save/secrets/collect.h"

#include <ctype.h>
#include <glob.h>
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cachepipe/base/secret.h"
#include "cachepipe/base/text/textfile.h"
#include "save/secrets/matcher.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define BASE64 LETTERS DIGITS "+/"
#define SPACE " \t\r\n"

#define FILE_LIMIT MIB

/* Below this length, letters alone may well be a word or a name, and digits alone a number. */
#define LONGEST_WORD 16

/* A URL's user of this length, without a password, is taken to be a token. */
#define SHORTEST_TOKEN 20

/* A line of a private key that is shorter than this is only the end of its last one. */
#define SHORTEST_KEY_LINE 32

/* Base64 that holds further secrets is decoded, and what that holds, to this depth. */
#define DEEPEST 3

/* Where a piece of text came from, and how it is to be read. */
struct context {
	struct secrets *secrets;
	const char *origin;
	bool is_prose;  /* It may be a sentence, such as a commit message, in which only NAME=value counts. */
	bool is_netrc;  /* A space alone parts a name from its value. */
	unsigned depth; /* Of base64. */
};

static void read_text(const struct context *context, const char *text);

/* Ordinary values */

/* Whether a value is made only of the words that examples and tests use, as "mysecretpassword123" is. */
static bool is_placeholder(const char *value)
{
	static const char *const words[] = {
		"password", "passwd", "pass",    "postgresql", "postgres",      "mysql",   "mariadb", "mongo",
		"redis",    "minio",  "admin",   "root",       "user",          "guest",   "secret",  "token",
		"key",      "api",    "access",  "testing",    "test",          "example", "dummy",   "fake",
		"sample",   "change", "default", "your",       "placeholder",   "here",    "my",      "me",
		"db",       "ci",     "dev",     "local",      "x-oauth-basic",
	};
	bool has_word = false;

	for (;;) {
		size_t i = 0, digits = strspn(value, DIGITS);

		if (digits >= MATCHER_SHORTEST)
			return false;
		value += digits;
		if (*value == '\0')
			return has_word;
		if (strchr("-_. !", *value)) {
			value++;
			continue;
		}
		while (i < COUNT_OF(words) && strncasecmp(value, words[i], strlen(words[i])) != 0)
			i++;
		if (i == COUNT_OF(words))
			return false;
		value += strlen(words[i]);
		has_word = true;
	}
}

static bool is_word_or_number(const char *value)
{
	size_t length = strlen(value);

	return length < LONGEST_WORD && (1 + strspn(value + 1, "abcdefghijklmnopqrstuvwxyz-_. ") == length ||
					 strspn(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == length ||
					 strspn(value, DIGITS ".") == length);
}

/* A key in base64 may start with a slash too, so an absolute path must lead to a directory that exists. */
static bool is_path(const char *value)
{
	const char *slash = value[0] == '/' ? strchr(value + 1, '/') : NULL;
	AUTO_FREE char *top =
		text_copy_part(value, slash && slash > value + 2 ? (size_t)(slash - value) : strlen(value));

	return text_starts_with(value, "~/") || text_starts_with(value, "./") ||
	       text_starts_with(value, "../") || access(top, F_OK) == 0;
}

/* Configuration files name variables in place of secrets, as in ${NPM_TOKEN}. */
static bool is_reference(const char *value)
{
	return text_starts_with(value, "${") || text_starts_with(value, "$(") ||
	       text_starts_with(value, "{{") ||
	       (strchr("$%", value[0]) && !value[strspn(value, "$%ABCDEFGHIJKLMNOPQRSTUVWXYZ_")]);
}

static bool is_ordinary(const char *value)
{
	const char first[] = { value[0], '\0' };

	return strlen(value) < MATCHER_SHORTEST || !value[strspn(value, first)] || is_word_or_number(value) ||
	       is_placeholder(value) || is_reference(value) || is_path(value);
}

/* Spellings */

static void add_spelling(const struct context *context, const char *spelling)
{
	struct secrets *secrets = context->secrets;
	size_t length = strlen(spelling);

	if (length < MATCHER_SHORTEST || table_find_name(&secrets->seen, spelling, length))
		return;

	uint64_t *is_seen = table_at_name(&secrets->seen, spelling, length);

	if (!is_seen)
		memory_exhausted();
	*is_seen = true;
	strings_add(&secrets->spellings, spelling);
	strings_add(&secrets->origins, context->origin);
}

static void add_percent_encoded(const struct context *context, const char *value, const char *left_alone)
{
	CLEANUP(buffer_free) struct buffer encoded = { 0 };

	for (const char *at = value; *at; at++) {
		bool is_plain = isalnum((unsigned char)*at) || strchr("-._~", *at) || strchr(left_alone, *at);

		buffer_printf(&encoded, is_plain ? "%c" : "%%%02X", (unsigned char)*at);
	}
	add_spelling(context, buffer_text(&encoded));
}

static void add_quoted(const struct context *context, const char *value)
{
	CLEANUP(buffer_free) struct buffer quoted = { 0 };

	for (const char *at = value; *at; at++)
		buffer_printf(&quoted, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	add_spelling(context, buffer_text(&quoted));
}

/*
 * Base64 spells a value in one of three ways, by how many bytes come before it, as a user's name does in
 * basic authentication. The characters at each end that also depend on the neighbouring bytes are cut off.
 */
static void add_base64(const struct context *context, const char *value)
{
	for (size_t before = 0; before < 3; before++) {
		AUTO_FREE char *shifted = text_printf("%*s%s", (int)before, "", value);
		size_t size = strlen(shifted);
		AUTO_FREE char *encoded = memory_new(size / 3 + 2, 4);

		EVP_EncodeBlock((uint8_t *)encoded, (const uint8_t *)shifted, (int)size);
		encoded[size * 8 / 6] = '\0';
		add_spelling(context, encoded + (before * 8 + 5) / 6);
	}
}

static void add_spellings(const struct context *context, const char *value)
{
	/* What the usual encoders leave alone: the strictest, Python's, JavaScript's, and a URL parser's. */
	static const char *const left_alone[] = { "", "/", "!'()*", "!'()*$&+," };

	add_spelling(context, value);
	for (size_t i = 0; i < COUNT_OF(left_alone); i++)
		add_percent_encoded(context, value, left_alone[i]);
	add_quoted(context, value);
	add_base64(context, value);
}

/* A new string, or NULL unless `value` is base64 of printable text. */
static char *decode_base64(const char *value)
{
	size_t length = strlen(value), digits = strspn(value, BASE64);

	if (length % 4 != 0 || value[digits + strspn(value + digits, "=")] != '\0')
		return NULL;

	char *decoded = memory_new(length + 1, 1);
	bool is_text = EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)value, (int)length) > 0;

	for (size_t i = 0; is_text && i < digits * 6 / 8; i++)
		is_text = isprint((unsigned char)decoded[i]) || isspace((unsigned char)decoded[i]);
	if (is_text)
		return decoded;
	free(decoded);
	return NULL;
}

static char *decode_percent(const char *text, size_t length)
{
	char *decoded = text_copy_part(text, length), *end = decoded;

	for (const char *at = decoded; *at; at++) {
		bool is_escape =
			at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);

		*end++ = (char)(is_escape ? strtol((char[]){ at[1], at[2], '\0' }, NULL, 16) : *at);
		at += is_escape ? 2 : 0;
	}
	*end = '\0';
	return decoded;
}

/* Values that are known to be secret */

static const char *skip_scheme(const char *value)
{
	static const char *const schemes[] = { "basic ", "bearer ", "token " };

	for (size_t i = 0; i < COUNT_OF(schemes); i++)
		if (strncasecmp(value, schemes[i], strlen(schemes[i])) == 0)
			return value + strlen(schemes[i]);
	return value;
}

/* Adds one secret. It may be "USER:PASSWORD", or base64 of that or of a whole document. */
static void add_secret(const struct context *context, const char *value)
{
	value = skip_scheme(value);
	if (is_ordinary(value) || strstr(value, "-----BEGIN"))
		return;

	const char *colon = strchr(value, ':');
	bool is_login = colon && !strchr(colon + 1, ':') && !strpbrk(value, SPACE "{") && colon[1] != '/';

	if (is_login && is_placeholder(colon + 1))
		return;
	if (is_login && !is_ordinary(colon + 1))
		add_spellings(context, colon + 1);
	add_spellings(context, value);

	AUTO_FREE char *decoded = context->depth < DEEPEST ? decode_base64(value) : NULL;
	struct context inner = *context;

	inner.depth++;
	inner.is_prose = false;
	if (decoded) {
		read_text(&inner, decoded);
		add_secret(&inner, textfile_trim(decoded));
	}
}

/* Adds a secret that may also be a document with further secrets in it, or a list of them, one a line. */
static void add_document(const struct context *context, const char *text)
{
	AUTO_FREE char *copy = text_copy(text);
	char *rest = textfile_trim(textfile_start(copy));
	bool is_list = strchr(rest, '\n') && !strstr(rest, "-----BEGIN");

	read_text(context, rest);
	add_secret(context, rest);
	while (is_list && rest) {
		const char *line = textfile_trim(strsep(&rest, "\n"));
		const char *equals = strchrnul(line, '=');
		bool is_setting = equals[strspn(equals, "=")] != '\0';

		if (strlen(line) >= LONGEST_WORD && !is_setting && !strpbrk(line, SPACE "\"<[#"))
			add_secret(context, line);
	}
}

/* Text that may hold secrets */

/* `start` follows the "://" of a URL. */
static void read_url(const struct context *context, const char *start)
{
	const char *at = memrchr(start, '@', strcspn(start, SPACE "/\"<>"));

	if (!at)
		return;

	const char *colon = memchr(start, ':', (size_t)(at - start));
	const char *user_end = colon ? colon : at, *password_start = colon ? colon + 1 : at;
	AUTO_FREE char *user = decode_percent(start, (size_t)(user_end - start));
	AUTO_FREE char *password = decode_percent(password_start, (size_t)(at - password_start));

	if (strlen(password) <= 1 || is_placeholder(password)) {
		if (strlen(user) >= SHORTEST_TOKEN && !strchr(user, '@'))
			add_secret(context, user);
		return;
	}
	if (strcmp(user, password) == 0 || is_reference(password))
		return;

	/* A password that is too short or too plain to look for is still unmistakable beside its user. */
	AUTO_FREE char *as_typed = text_copy_part(start, (size_t)(at + 1 - start));
	AUTO_FREE char *login = text_printf("%s:%s", user, password);

	add_secret(context, password);
	add_spelling(context, as_typed);
	add_base64(context, login);
	if (!is_ordinary(password)) {
		as_typed[at - start] = '\0';
		add_spelling(context, as_typed + (password_start - start));
	}
}

/*
 * `text` follows the BEGIN line of a private key. Its line breaks may be spelled "\n", as they are in JSON.
 */
static void read_private_key(const struct context *context, const char *text)
{
	/* Every unencrypted key of OpenSSH's starts with the same line. */
	static const char openssh_start[] = "b3BlbnNzaC1rZXktdjE";

	while (*text != '\0' && !text_starts_with(text, "-----")) {
		size_t length = strspn(text, BASE64);

		if (length >= SHORTEST_KEY_LINE && !text_starts_with(text, openssh_start)) {
			AUTO_FREE char *line = text_copy_part(text, length);

			add_spelling(context, line);
		}
		text += length > 0 ? length : text[0] == '\\' && text[1] ? 2 : 1;
	}
}

/* Where the value starts that belongs to the name between `name` and `end`, or NULL if it has none. */
static const char *find_value(const struct context *context, const char *name, const char *end)
{
	bool is_quoted = *end == '"' || *end == '\'';
	const char *after = end + is_quoted, *next = after + strspn(after, " \t");

	if (*after == '=')
		return after + 1 + (context->is_prose ? 0 : strspn(after + 1, " \t"));
	if (name[0] == '-' && next > after && *next != '-')
		return next;
	if (context->is_netrc)
		return after + strspn(after, SPACE);
	if (context->is_prose && !is_quoted)
		return NULL;
	if (text_starts_with(next, "=>")) /* Hex has NAME => <<"VALUE">>. */
		return next + 2 + strspn(next + 2, " \t<");
	if (*next == '=' || *next == ':')
		return next + 1 + strspn(next + 1, " \t");
	if (*after == '>')
		return after + 1 + strspn(after + 1, SPACE);
	if (!is_quoted || next == after)
		return NULL;

	/* NuGet has <add key="NAME" value="VALUE"/>, and Yarn "NAME" "VALUE". */
	return text_starts_with(next, "value=") ? next + strlen("value=") : next;
}

static void add_part(const struct context *context, const char *text, size_t length)
{
	AUTO_FREE char *part = text_copy_part(text, length);
	AUTO_FREE char *decoded = decode_percent(text, length);

	add_secret(context, part);
	add_secret(context, decoded);
}

static void read_value(const struct context *context, const char *value)
{
	if (*value == '"' || *value == '\'') {
		add_part(context, value + 1, strcspn(value + 1, (char[]){ *value, '\n', '\0' }));
		return;
	}

	/* Nothing says whether punctuation is part of a bare value, so both readings are looked for. */
	value = skip_scheme(value);
	add_part(context, value, strcspn(value, SPACE "<\"';&,"));
	add_part(context, value, strcspn(value, SPACE "<"));
}

/* Bundler takes the login for a server from a variable that is named after it: BUNDLE_GEMS__EXAMPLE__COM. */
static bool is_bundler_login(const char *name, const char *value)
{
	return text_starts_with(name, "BUNDLE_") && strstr(name, "__") && !strpbrk(value, SPACE "/=") &&
	       (strchr(value, ':') || strlen(value) >= SHORTEST_TOKEN);
}

/* Bundler's configuration spells its settings as those variables, with each value in quotes. */
static void read_bundler_setting(const struct context *context, const char *name, size_t length)
{
	if (!text_starts_with(name + length, ": \""))
		return;

	const char *start = name + length + strlen(": \"");
	AUTO_FREE char *setting = text_copy_part(name, length);
	AUTO_FREE char *value = text_copy_part(start, strcspn(start, "\"\n"));

	if (is_bundler_login(setting, value))
		add_part(context, value, strlen(value));
}

/* Composer names its tokens after their servers, as in "github-oauth": {"github.com": "TOKEN"}. */
static void read_composer_tokens(const struct context *context, const char *text)
{
	static const char *const tables[] = { "\"bearer\"", "\"github-oauth\"", "\"gitlab-oauth\"",
					      "\"gitlab-token\"" };

	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		const char *at = strstr(text, tables[i]);

		at = at ? at + strlen(tables[i]) + strspn(at + strlen(tables[i]), SPACE ":") : "";
		if (*at != '{')
			continue;
		for (const char *end = at + strcspn(at, "}"); (at = strstr(at + 1, "\":")) && at < end;)
			read_value(context, at + 2 + strspn(at + 2, SPACE));
	}
}

static void read_text(const struct context *context, const char *text)
{
	read_composer_tokens(context, text);
	for (const char *at = text; (at = strstr(at, "://"));)
		read_url(context, at += strlen("://"));
	for (const char *at = text; (at = strstr(at, "-----BEGIN ")); at++) {
		AUTO_FREE char *label = text_copy_part(at, 5 + strspn(at + 5, LETTERS " "));

		if (text_ends_with(label, "PRIVATE KEY"))
			read_private_key(context, at + strlen(label) + strspn(at + strlen(label), "-"));
	}
	for (const char *name = text; *name != '\0';) {
		size_t length = strspn(name, LETTERS DIGITS "_.-");
		bool is_closing_tag = name - text >= 2 && name[-2] == '<' && name[-1] == '/';
		bool is_secret = !is_closing_tag && secret_is_name(name, length);
		const char *value = is_secret ? find_value(context, name, name + length) : NULL;

		if (value)
			read_value(context, value);
		else if (text_starts_with(name, "BUNDLE_"))
			read_bundler_setting(context, name, length);
		name += length > 0 ? length : 1;
	}
}

/* Where the text comes from */

/*
 * A variable such as GOOGLE_APPLICATION_CREDENTIALS or VAULT_TOKEN_FILE names the file that holds a secret.
 */
static void add_named_file(struct secrets *secrets, const char *name, const char *path)
{
	bool has_suffix = text_ends_with(name, "_FILE") || text_ends_with(name, "_PATH");
	CLEANUP(buffer_free) struct buffer text = { 0 };

	if (!secret_is_name(name, strlen(name) - (has_suffix ? strlen("_FILE") : 0)) ||
	    !textfile_read_regular(path, FILE_LIMIT, &text) || text.size == 0)
		return;

	AUTO_FREE char *origin = text_printf("a secret from the file in %s", name);
	const struct context context = { secrets, origin, .is_prose = false };
	const char *content = textfile_trim(textfile_start((char *)text.data));

	read_text(&context, content);
	if (!strchr(content, '\n'))
		add_secret(&context, content);
}

void secrets_add_variable(struct secrets *secrets, const char *variable)
{
	size_t length = strcspn(variable, "=");
	const char *value = variable + length + (variable[length] == '=');
	AUTO_FREE char *name = text_copy_part(variable, length);
	bool is_secret = secret_is_name(name, length) || is_bundler_login(name, value);
	AUTO_FREE char *origin = text_printf(is_secret ? "the value of %s" : "a password from %s", name);
	const struct context context = { secrets, origin, .is_prose = !is_secret };

	if (is_secret)
		add_document(&context, value);
	else
		read_text(&context, value);
	add_named_file(secrets, name, value);
}

void secrets_add_file(struct secrets *secrets, const char *name, const char *text)
{
	AUTO_FREE char *origin = text_printf("a credential from %s", name);

	read_text(&(struct context){ secrets, origin, .is_netrc = strstr(name_leaf(name), "netrc") }, text);
}

/* A file that cannot be read is one that the job's tools could not read either. */
static void add_file_at(struct secrets *secrets, const char *path)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };

	if (textfile_read_regular(path, FILE_LIMIT, &text))
		secrets_add_file(secrets, path, buffer_text(&text));
}

static void add_files(struct secrets *secrets, const struct places *places, const char *typed)
{
	CLEANUP(strings_free) struct strings names = { 0 };
	struct error ignored;
	AUTO_FREE char *path = places_names(places, typed, &names, &ignored)
				       ? places_path(places, names.items[0], &ignored)
				       : NULL;
	glob_t matches;

	if (!path)
		return;
	add_file_at(secrets, path);
	if (!pattern_is_glob(typed) || glob(path, 0, NULL, &matches) != 0)
		return;
	for (size_t i = 0; i < matches.gl_pathc; i++)
		add_file_at(secrets, matches.gl_pathv[i]);
	globfree(&matches);
}

static void add_command(struct secrets *secrets, char *const *words)
{
	const struct context context = { secrets, "a password from the command", .is_prose = true };

	for (; words && *words; words++) {
		const char *next = words[1];
		bool is_option = words[0][0] == '-' && !strchr(*words, '=') && next && next[0] != '-';

		read_text(&context, *words);
		if (is_option && secret_is_name(*words, strlen(*words)))
			add_secret(&context, next);
	}
}

static void add_own_credentials(struct secrets *secrets)
{
	CLEANUP(strings_free) struct strings origins = { 0 };
	CLEANUP(strings_free) struct strings values = { 0 };

	secret_recall(&origins, &values);
	for (size_t i = 0; i < values.count; i++) {
		const struct context context = { secrets, origins.items[i], .is_prose = false };

		/* A store's URL and a header are no secrets themselves, though they may hold one. */
		if (strstr(values.items[i], "://") || strstr(values.items[i], ": "))
			read_text(&context, values.items[i]);
		else
			add_document(&context, values.items[i]);
	}
}

void secrets_collect(struct secrets *secrets, const struct job *job, const struct scope *scope)
{
	/* Variables come first, so that a credential that was taken from one goes by that name. */
	for (char **variable = environ; variable && *variable; variable++)
		secrets_add_variable(secrets, *variable);
	add_own_credentials(secrets);
	for (size_t i = 0; i < job->agent->encryption.identities.count; i++)
		add_secret(&(struct context){ secrets, "the encryption key", .is_prose = false },
			   job->agent->encryption.identities.items[i].text);
	add_command(secrets, job->agent->command);
	for (size_t i = 0; i < job->cache->credential_files.count; i++)
		add_files(secrets, &scope->places, job->cache->credential_files.items[i]);

	/*
	 * A store may have got its credentials in exchange for what these hold. libcurl reads .netrc by
	 * itself.
	 */
	add_files(secrets, &scope->places, "~/.aws/credentials");
	add_files(secrets, &scope->places, "~/.config/gcloud/application_default_credentials.json");
	add_files(secrets, &scope->places, "~/.netrc");
	if (getenv("NETRC"))
		add_files(secrets, &scope->places, getenv("NETRC"));
}

void secrets_free(struct secrets *secrets)
{
	strings_free(&secrets->spellings);
	strings_free(&secrets->origins);
	table_free(&secrets->seen);
}
