#include <string.h>

#include "cachepipe/base/secret.h"
#include "save/secrets/collect.h"
#include "save/secrets/matcher.h"
#include "unit.h"

#define MADE_UP "kR7vq2Xw90LbTz4m"

static bool finds(struct secrets *secrets, const char *text)
{
	struct matcher *matcher = secrets->spellings.count > 0 ? matcher_new(&secrets->spellings) : NULL;
	struct matcher_hit hit;
	bool is_found = matcher && matcher_find(matcher, text, strlen(text), &hit);

	matcher_free(matcher);
	secrets_free(secrets);
	return is_found;
}

static bool variable_finds(const char *variable, const char *text)
{
	struct secrets secrets = { 0 };

	secrets_add_variable(&secrets, variable);
	return finds(&secrets, text);
}

static bool file_finds(const char *name, const char *content, const char *text)
{
	struct secrets secrets = { 0 };

	secrets_add_file(&secrets, name, content);
	return finds(&secrets, text);
}

START_TEST(names_are_judged_by_their_words)
{
	static const char *const secret[] = {
		"NPM_TOKEN",
		"npm_config__authToken",
		"PGPASSWORD",
		"AWS_SECRET_ACCESS_KEY",
		"MYSQL_PWD",
		"signing.key",
		"DOCKER_AUTH_CONFIG",
		"SECRET_KEY_BASE",
		"POETRY_PYPI_TOKEN_PYPI",
		"SSH_KEY_B64",
		"--password",
		"SLACK_WEBHOOK_URL",
		"_auth",
		"npmAuthIdent",
		"VAULT_SECRET_ID",
	};
	static const char *const plain[] = {
		"PWD",
		"OLDPWD",
		"CACHE_KEY",
		"GPG_KEY",
		"TOKEN_FILE",
		"AWS_ACCESS_KEY_ID",
		"key",
		"SSH_AUTH_SOCK",
		"TOKENIZER_MODEL",
		"GIT_AUTHOR_NAME",
		"PATH",
		"KEYBOARD",
		"COMPASS",
		"",
		"SECRET_NAME",
		"SONAR_PROJECT_KEY",
	};

	for (size_t i = 0; i < COUNT_OF(secret); i++)
		ck_assert_msg(secret_is_name(secret[i], strlen(secret[i])), "%s", secret[i]);
	for (size_t i = 0; i < COUNT_OF(plain); i++)
		ck_assert_msg(!secret_is_name(plain[i], strlen(plain[i])), "%s", plain[i]);
}
END_TEST

START_TEST(ordinary_values_are_not_looked_for)
{
	static const char *const values[] = {
		"postgres",      "true",       "minioadmin",   "mysecretpassword123",    "/usr/lib/nothing/7",
		"~/.keys/Ab12",  "1234567890", "${NPM_TOKEN}", "xxxxxxxxxxxxxxxxxxxxxx", "Production",
		"root:password", "aB3$x",
	};

	for (size_t i = 0; i < COUNT_OF(values); i++) {
		AUTO_FREE char *variable = text_printf("DB_PASSWORD=%s", values[i]);

		ck_assert_msg(!variable_finds(variable, values[i]), "%s", values[i]);
	}
	ck_assert(
		!variable_finds("DATABASE_URL=postgres://postgres:postgres@db/x", "://postgres:postgres@db"));
	ck_assert(!variable_finds("MESSAGE=fix auth: " MADE_UP, MADE_UP));
	ck_assert(!variable_finds("BUILD_ID=" MADE_UP, MADE_UP));
	ck_assert(variable_finds("API_KEY=/" MADE_UP "/x", "/" MADE_UP "/x"));
}
END_TEST

START_TEST(a_secret_is_found_in_its_usual_spellings)
{
	ck_assert(variable_finds("A_TOKEN=" MADE_UP "\n", "x" MADE_UP));
	ck_assert(variable_finds("A_TOKEN=p@ss/W0rd+77", "u:p%40ss%2FW0rd%2B77@"));
	ck_assert(variable_finds("A_TOKEN=a\"b\\c9Zq81x", "\"a\\\"b\\\\c9Zq81x\""));
	ck_assert(variable_finds("INDEX=https://u:p%40ss%2FW0rd@host/", "p@ss/W0rd"));
	ck_assert(variable_finds("INDEX=https://ci:z9q@host/ https://builder:z9q@host/",
				 "//builder:z9q@other"));
	ck_assert(variable_finds("REMOTE=https://" MADE_UP "abcd@host/x.git", MADE_UP "abcd"));
	ck_assert(variable_finds("OPTS=-Xmx1g -Drepo.password=" MADE_UP " -V", MADE_UP));
	ck_assert(variable_finds("STORAGE=AccountName=a;AccountKey=" MADE_UP "==;Suffix=b", MADE_UP "=="));

	/* These are "u:", "us:" and "use:" before the secret, as in basic authentication. */
	ck_assert(variable_finds("A_TOKEN=" MADE_UP, "Basic dTprUjd2cTJYdzkwTGJUejRt"));
	ck_assert(variable_finds("A_TOKEN=" MADE_UP, "Basic dXM6a1I3dnEyWHc5MExiVHo0bQ=="));
	ck_assert(variable_finds("A_TOKEN=" MADE_UP, "Basic dXNlOmtSN3ZxMlh3OTBMYlR6NG0="));
}
END_TEST

START_TEST(tools_configuration_gives_up_its_secrets)
{
	static const char *const files[][2] = {
		{ ".npmrc", "\xef\xbb\xbf//host/:_authToken=" MADE_UP "\r\n" },
		{ ".npmrc", "//host/:_auth=\"dTprUjd2cTJYdzkwTGJUejRt\"" },
		{ ".yarnrc", "\"//host/:_authToken\" \"" MADE_UP "\"" },
		{ ".yarnrc.yml", "npmAuthIdent: \"u:" MADE_UP "\"" },
		{ "pip.conf", "[global]\nindex-url = https://u:" MADE_UP "@host/simple\n" },
		{ ".netrc", "machine host\n  login u\n  password " MADE_UP "\n" },
		{ "settings.xml", "<server><password>\n  " MADE_UP "</password></server>" },
		{ "nuget.config", "<add key=\"ClearTextPassword\" value=\"" MADE_UP "\" />" },
		{ "credentials.toml", "[registries.a]\ntoken = \"Bearer " MADE_UP "\"" },
		{ "config", "\textraheader = AUTHORIZATION: basic dTprUjd2cTJYdzkwTGJUejRt\n" },
		{ "auth.json", "{\"http-basic\":{\"host\":{\"password\":\"" MADE_UP "\"}}}" },
		{ "key.json",
		  "\"-----BEGIN PRIVATE KEY-----\\n" MADE_UP MADE_UP "\\n-----END PRIVATE KEY-----\"" },
	};

	for (size_t i = 0; i < COUNT_OF(files); i++)
		ck_assert_msg(file_finds(files[i][0], files[i][1], MADE_UP MADE_UP), "%s", files[i][1]);
	ck_assert(!file_finds(".npmrc", "registry=https://host/" MADE_UP, "https://host/" MADE_UP));
	ck_assert(!file_finds("ca.pem", "-----BEGIN CERTIFICATE-----\n" MADE_UP MADE_UP, MADE_UP MADE_UP));
}
END_TEST

START_TEST(a_string_is_found_at_every_offset_and_only_whole)
{
	static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQ";

	for (size_t length = MATCHER_SHORTEST; length < sizeof(alphabet); length++) {
		CLEANUP(strings_free) struct strings strings = { 0 };

		strings_addf(&strings, "%.*s~", (int)length, alphabet + 1);
		strings_addf(&strings, "%.*s", (int)length, alphabet);

		struct matcher *matcher = matcher_new(&strings);

		for (size_t offset = 0; offset < 70; offset++) {
			AUTO_FREE char *data = text_printf("%*s%s", (int)offset, "", strings.items[1]);
			struct matcher_hit hit;

			ck_assert(matcher_find(matcher, data, offset + length, &hit));
			ck_assert(hit.string == 1 && hit.offset == offset);
			ck_assert(!matcher_find(matcher, data, offset + length - 1, &hit));
			ck_assert(!matcher_find(matcher, data + offset + 1, length - 1, &hit));
		}
		matcher_free(matcher);
	}
}
END_TEST

UNIT_MAIN("secrets", names_are_judged_by_their_words, ordinary_values_are_not_looked_for,
	  a_secret_is_found_in_its_usual_spellings, tools_configuration_gives_up_its_secrets,
	  a_string_is_found_at_every_offset_and_only_whole)
