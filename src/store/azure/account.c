/* No message quotes a value, since a secret is easily pasted into the wrong variable. */
#include "store/azure/account.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/text/textfile.h"
#include "store/identity/service.h"
#include "store/identity/variables.h"

#define CONNECTION_STRING "AZURE_STORAGE_CONNECTION_STRING"

/* What Microsoft publishes for its emulators. */
#define EMULATOR_ACCOUNT "devstoreaccount1"
#define EMULATOR_ENDPOINT "http://127.0.0.1:10000/" EMULATOR_ACCOUNT
#define EMULATOR_KEY                                                                                         \
	"Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

enum field {
	FIELD_ACCOUNT,
	FIELD_KEY,
	FIELD_SAS,
	FIELD_ENDPOINT,
	FIELD_SUFFIX,
	FIELD_PROTOCOL,
	FIELD_EMULATOR,
	FIELD_COUNT,
};

static const struct {
	const char *name;     /* In a connection string. */
	const char *variable; /* Serves where the connection string lacks the field. */
} fields[FIELD_COUNT] = {
	[FIELD_ACCOUNT] = { "AccountName", "AZURE_STORAGE_ACCOUNT" },
	[FIELD_KEY] = { "AccountKey", "AZURE_STORAGE_KEY" },
	[FIELD_SAS] = { "SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN" },
	[FIELD_ENDPOINT] = { "BlobEndpoint", "AZURE_STORAGE_SERVICE_ENDPOINT" },
	[FIELD_SUFFIX] = { "EndpointSuffix", NULL },
	[FIELD_PROTOCOL] = { "DefaultEndpointsProtocol", NULL },
	[FIELD_EMULATOR] = { "UseDevelopmentStorage", NULL },
};

struct settings {
	const char *values[FIELD_COUNT];
	const char *origins[FIELD_COUNT];
	struct strings copies; /* The values lie in these. */
};

/*
 * Returns a copy of `text`, or NULL for NULL. The az command prints values as JSON, and they get pasted so.
 */
static char *copy_unquoted(struct settings *settings, const char *text)
{
	if (!text)
		return NULL;

	size_t length = strlen(text);
	bool is_quoted = length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0];

	strings_addf(&settings->copies, "%.*s", (int)(is_quoted ? length - 2 : length), text + is_quoted);
	return settings->copies.items[settings->copies.count - 1];
}

static void set(struct settings *settings, enum field field, const char *value, const char *origin)
{
	if (value && *value && !settings->values[field]) {
		settings->values[field] = value;
		settings->origins[field] = origin;
	}
}

/* Fields for other services, such as QueueEndpoint, are passed over. */
static bool split_connection_string(char *text, struct settings *settings, struct error *error)
{
	const char *const *values = settings->values;

	while (text) {
		char *value = textfile_trim(strsep(&text, ";"));
		const char *name = textfile_trim(strsep(&value, "="));

		if (*name && !value)
			return fail(error, ERROR_USAGE,
				    CONNECTION_STRING " must be written as Name=value;Name=value");
		for (enum field field = 0; value && field < FIELD_COUNT; field++)
			if (strcasecmp(name, fields[field].name) == 0)
				set(settings, field, textfile_trim(value), CONNECTION_STRING);
	}
	if (values[FIELD_EMULATOR] && strcasecmp(values[FIELD_EMULATOR], "true") == 0) {
		set(settings, FIELD_ACCOUNT, EMULATOR_ACCOUNT, CONNECTION_STRING);
		set(settings, FIELD_KEY, EMULATOR_KEY, CONNECTION_STRING);
		set(settings, FIELD_ENDPOINT, EMULATOR_ENDPOINT, CONNECTION_STRING);
	}
	if (values[FIELD_ACCOUNT] || values[FIELD_ENDPOINT])
		return true;
	return fail(error, ERROR_USAGE,
		    CONNECTION_STRING
		    " has neither AccountName nor BlobEndpoint (a shell needs it in quotes)");
}

static bool gather(const struct strings *variables, struct settings *settings, struct error *error)
{
	char *value = copy_unquoted(settings, variables_get(variables, CONNECTION_STRING));

	if (value && !split_connection_string(value, settings, error))
		return false;

	bool has_secret = settings->values[FIELD_KEY] || settings->values[FIELD_SAS];

	for (enum field field = 0; field < FIELD_COUNT; field++) {
		const char *variable = fields[field].variable;
		bool is_secret = field == FIELD_KEY || field == FIELD_SAS;

		if (variable && !(is_secret && has_secret))
			set(settings, field, copy_unquoted(settings, variables_get(variables, variable)),
			    variable);
	}
	return true;
}

static bool take_name(const struct settings *settings, struct azure_account *account, struct error *error)
{
	const char *name = settings->values[FIELD_ACCOUNT];

	if (!name && settings->values[FIELD_ENDPOINT] && !settings->values[FIELD_KEY])
		return true;
	if (!name)
		return fail(error, ERROR_USAGE,
			    "az:// needs the storage account's name: "
			    "set AZURE_STORAGE_ACCOUNT, or AccountName in " CONNECTION_STRING);
	if (name[strspn(name, LOWER_CASE_AND_DIGITS)] != '\0')
		return fail(error, ERROR_USAGE,
			    "the account's name in %s may have only lower-case letters and digits",
			    settings->origins[FIELD_ACCOUNT]);
	account->name = text_copy(name);
	return true;
}

static bool take_endpoint(const struct settings *settings, struct azure_account *account, struct error *error)
{
	const char *const *values = settings->values;

	account->has_own_endpoint = values[FIELD_ENDPOINT] != NULL;
	if (account->has_own_endpoint)
		return service_read_endpoint(values[FIELD_ENDPOINT], settings->origins[FIELD_ENDPOINT],
					     &account->endpoint, error);

	AUTO_FREE char *url =
		text_printf("%s://%s.blob.%s", values[FIELD_PROTOCOL] ? values[FIELD_PROTOCOL] : "https",
			    account->name, values[FIELD_SUFFIX] ? values[FIELD_SUFFIX] : "core.windows.net");

	return service_read_endpoint(url, CONNECTION_STRING, &account->endpoint, error);
}

static bool take_key(const char *text, struct azure_account *account, struct error *error)
{
	size_t length = strlen(text), padding = length - strcspn(text, "=");

	if (!buffer_reserve(&account->key, length))
		return fail_memory(error);

	bool is_padded_well = padding <= 2 && strspn(text + length - padding, "=") == padding;
	int size =
		is_padded_well ? EVP_DecodeBlock(account->key.data, (const uint8_t *)text, (int)length) : -1;

	if (size <= (int)padding)
		return fail(error, ERROR_USAGE, "the key in %s is not in base64, or is cut short",
			    account->secret_origin);
	account->key.size = (size_t)size - padding;
	return true;
}

static bool is_query(const char *text)
{
	for (; *text; text++)
		if (*text <= ' ' || *text > '~' || *text == '#')
			return false;
	return true;
}

/* The portal shows a signature with a question mark in front, or as part of a whole URL. */
static bool take_sas(const char *text, struct azure_account *account, struct error *error)
{
	const char *query = strchr(text, '?') ? strchr(text, '?') + 1 : text;

	if (!is_query(query) || !(text_starts_with(query, "sig=") || strstr(query, "&sig=")))
		return fail(error, ERROR_USAGE,
			    "%s holds no shared access signature, such as sv=...&sig=... "
			    "(a shell needs it in quotes)",
			    account->secret_origin);
	account->sas = text_copy(query);
	return true;
}

static bool take_secret(const struct settings *settings, struct azure_account *account, struct error *error)
{
	enum field field = settings->values[FIELD_KEY] ? FIELD_KEY : FIELD_SAS;
	const char *text = settings->values[field];

	account->secret_origin = settings->origins[field];
	if (!text)
		return true;
	return field == FIELD_KEY ? take_key(text, account, error) : take_sas(text, account, error);
}

bool azure_account_read(const struct strings *variables, struct azure_account *account, struct error *error)
{
	struct settings settings = { 0 };
	bool ok = gather(variables, &settings, error) && take_name(&settings, account, error) &&
		  take_endpoint(&settings, account, error) && take_secret(&settings, account, error);

	strings_free(&settings.copies);
	return ok;
}

void azure_account_free(struct azure_account *account)
{
	if (account->key.data)
		explicit_bzero(account->key.data, account->key.capacity);
	buffer_free(&account->key);
	url_free(&account->endpoint);
	free(account->sas);
	free(account->name);
}
