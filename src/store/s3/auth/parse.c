#include "store/s3/auth/parse.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/text/textfile.h"
#include "cachepipe/http/xml.h"
#include "store/identity/service.h"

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

bool credentials_parse_parts(const char *access_key, const char *secret_key, const char *session_token,
			     const char *expiration, struct credentials *credentials, struct error *error)
{
	if (!credentials_set_part(&credentials->access_key, access_key, "access key", error) ||
	    !credentials_set_part(&credentials->secret_key, secret_key, "secret key", error))
		return false;
	if (session_token && *session_token &&
	    !credentials_set_part(&credentials->session_token, session_token, "session token", error))
		return false;
	if (!expiration || !*expiration)
		return true;
	credentials->expires = service_parse_time(expiration);
	return credentials->expires != 0 ||
	       fail(error, ERROR_FAILED, "the Expiration is not a time such as 2030-01-31T12:00:00Z");
}

static bool take_members(const json_t *root, const char *token_name, struct credentials *credentials,
			 struct error *error)
{
	return credentials_parse_parts(service_json_text(root, field_names[ACCESS_KEY]),
				       service_json_text(root, field_names[SECRET_KEY]),
				       service_json_text(root, token_name),
				       service_json_text(root, field_names[EXPIRATION]), credentials, error);
}

bool credentials_parse_agent(const void *text, size_t size, struct credentials *credentials,
			     struct error *error)
{
	json_t *root = service_load_json(text, size, error);
	const char *code = service_json_text(root, field_names[CODE]);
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
	json_t *root = service_load_json(text, size, error);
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
			values[i] = text_copy(text);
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
