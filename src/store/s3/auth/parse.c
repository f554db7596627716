#include "store/s3/auth/parse.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/textfile.h"
#include "cachepipe/http/reply.h"
#include "cachepipe/http/xml.h"

enum field {
	ACCESS_KEY,
	SECRET_KEY,
	SESSION_TOKEN,
	EXPIRATION,
	CODE,
	MESSAGE,
	FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT] = { "AccessKeyId",  "SecretAccessKey",
						      "SessionToken", "Expiration",
						      "Code",         "Message" };

/* The key and the token go into headers, where a line break would start another. */
static bool copy_part(const char *text, const char *what, char **copy, struct error *error)
{
	if (!text || !*text)
		return fail(error, ERROR_FAILED, "the %s is missing", what);
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			return fail(error, ERROR_FAILED,
				    "the %s has a line break or another control character in it", what);
	*copy = strdup(text);
	return *copy || fail_memory(error);
}

/* RFC 3339 allows a space for the T, and Python and date(1) print one. */
static int64_t parse_time(const char *text)
{
	const size_t date_length = strlen("YYYY-MM-DD");
	char copy[64] = "";

	snprintf(copy, sizeof(copy), "%s", text);
	if (isdigit((unsigned char)copy[0]) && copy[date_length] == ' ')
		copy[date_length] = 'T';
	return reply_date(copy);
}

bool credentials_parse_parts(const char *access_key, const char *secret_key, const char *session_token,
			     const char *expiration, struct credentials *credentials, struct error *error)
{
	if (!copy_part(access_key, "access key", &credentials->access_key, error) ||
	    !copy_part(secret_key, "secret key", &credentials->secret_key, error))
		return false;
	if (session_token && *session_token &&
	    !copy_part(session_token, "session token", &credentials->session_token, error))
		return false;
	if (!expiration || !*expiration)
		return true;
	credentials->expires = parse_time(expiration);
	return credentials->expires != 0 ||
	       fail(error, ERROR_FAILED, "the Expiration is not a time such as 2030-01-31T12:00:00Z");
}

/* jansson's own message would quote the input. */
static json_t *load_object(const char *text, size_t size, struct error *error)
{
	size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	json_t *root = json_loadb(text + mark, size - mark, 0, NULL);

	if (json_is_object(root))
		return root;
	json_decref(root);
	error_set(error, ERROR_FAILED, "it is %s",
		  size == 0                  ? "empty"
		  : memchr(text, '\0', size) ? "in UTF-16, or is not text"
					     : "not a JSON object");
	return NULL;
}

static const char *member(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static bool take_members(const json_t *root, const char *token_name, struct credentials *credentials,
			 struct error *error)
{
	return credentials_parse_parts(member(root, field_names[ACCESS_KEY]),
				       member(root, field_names[SECRET_KEY]), member(root, token_name),
				       member(root, field_names[EXPIRATION]), credentials, error);
}

bool credentials_parse_agent(const void *text, size_t size, struct credentials *credentials,
			     struct error *error)
{
	json_t *root = load_object(text, size, error);
	const char *code = member(root, field_names[CODE]);
	bool ok = root &&
		  (!code || strcmp(code, "Success") == 0 ||
		   fail(error, ERROR_FAILED, "its Code is %.64s", code)) &&
		  take_members(root, "Token", credentials, error);

	json_decref(root);
	return ok;
}

static bool is_one(const json_t *value)
{
	return json_is_string(value) ? strcmp(json_string_value(value), "1") == 0
				     : json_number_value(value) == 1;
}

bool credentials_parse_process(const void *text, size_t size, struct credentials *credentials,
			       struct error *error)
{
	json_t *root = load_object(text, size, error);
	bool ok = root &&
		  (is_one(json_object_get(root, "Version")) ||
		   fail(error, ERROR_FAILED, "its Version is not 1")) &&
		  take_members(root, field_names[SESSION_TOKEN], credentials, error);

	json_decref(root);
	return ok;
}

static bool keep_field(void *context, const struct xml_element *element)
{
	const char *text = textfile_trim(element->text);
	char **values = context;

	for (size_t i = 0; i < FIELD_COUNT; i++)
		if (*text && !values[i] && strcmp(element->name, field_names[i]) == 0)
			return (values[i] = strdup(text)) != NULL;
	return true;
}

bool credentials_parse_sts(const void *text, size_t size, struct credentials *credentials,
			   struct error *error)
{
	char *values[FIELD_COUNT] = { 0 };
	bool ok = xml_read(text, size, keep_field, values, error);

	if (!ok && error->kind == ERROR_CORRUPT)
		error_set(error, ERROR_FAILED, "the reply is not XML");
	if (ok && values[CODE])
		ok = fail(error, ERROR_FAILED, "%.64s (%.512s)", values[CODE],
			  values[MESSAGE] ? values[MESSAGE] : "no reason given");
	ok = ok && credentials_parse_parts(values[ACCESS_KEY], values[SECRET_KEY], values[SESSION_TOKEN],
					   values[EXPIRATION], credentials, error);
	for (size_t i = 0; i < FIELD_COUNT; i++)
		free(values[i]);
	return ok;
}
