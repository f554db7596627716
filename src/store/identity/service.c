#include "store/identity/service.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/http/reply.h"

/* So much of a secret in a server's message is taken for an echo of it. */
#define ECHO_LENGTH 12

#define LARGEST_TOKEN (64 * KIB)
#define LONGEST_QUOTED_PATH 250
#define MOST_RETRIES 3
#define FIRST_WAIT (100 * MILLISECOND)

static bool is_transient(const struct transport_reply *reply)
{
	/* STS answers 400 when it throttles, and when it cannot reach the identity provider. */
	const char *body = buffer_text(&reply->body);

	return reply->status >= 500 || reply->status == 429 ||
	       (reply->status == 400 &&
		(strstr(body, ">Throttling<") || strstr(body, ">IDPCommunicationError<")));
}

unsigned service_retries(const struct store_config *config)
{
	return (unsigned)least(config->retries, MOST_RETRIES);
}

bool service_send(const struct transport_request *request, unsigned retries, struct transport_reply *reply,
		  struct cancel *cancel, struct error *error)
{
	for (unsigned retry = 0;; retry++) {
		bool answered = transport_send(NULL, request, reply, cancel, error);
		bool may_retry = retry < retries;
		int64_t wait = FIRST_WAIT << least(retry, MOST_RETRIES);

		if (!may_retry || !(answered ? is_transient(reply) : reply->transient))
			return answered;
		transport_reply_free(reply);
		*reply = (struct transport_reply){ 0 };

		/* The clock's low digits are jitter enough to spread the jobs of one pipeline. */
		if (!cancel_sleep(cancel, wait + clock_wall() % 1000003 * wait / 1000003))
			return cancel_check(cancel, error);
	}
}

bool service_add_token(struct strings *headers, const char *name, const char *token, struct error *error)
{
	if (strpbrk(token, "\r\n"))
		return fail(error, ERROR_FAILED, "the token has more than one line");
	strings_addf(headers, "%s: %s", name, token);
	return true;
}

bool service_read_file(const char *path, const char *what, struct buffer *text, struct error *error)
{
	if (textfile_read(path, LARGEST_TOKEN, text))
		return true;

	/* In base64, JSON starts with one of these. */
	if (strlen(path) > LONGEST_QUOTED_PATH || text_starts_with(path, "eyJ") ||
	    text_starts_with(path, "ewo") || strchr(path, '{'))
		return fail(error, ERROR_FAILED,
			    "cannot read the %s: what should be its path looks like its content", what);
	return fail_errno(error, "cannot read the %s %s", what, path);
}

const char *service_read_token(const char *path, struct buffer *text, struct error *error)
{
	if (!service_read_file(path, "token file", text, error))
		return NULL;

	bool is_text = strlen(buffer_text(text)) == text->size;
	const char *token = textfile_trim(textfile_start((char *)text->data));

	if (is_text && *token)
		return token;
	error_set(error, ERROR_FAILED, "the token file %s is %s", path,
		  is_text ? "empty" : "in UTF-16, or is not text");
	return NULL;
}

bool service_echoes(const char *message, const char *secret)
{
	return secret && memmem(message, strlen(message), secret, strnlen(secret, ECHO_LENGTH));
}

/* jansson's own message would quote the input. */
json_t *service_load_json(const void *text, size_t size, struct error *error)
{
	size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	json_error_t mistake = { 0 };
	json_t *root = json_loadb((const char *)text + mark, size - mark, 0, &mistake);

	if (json_is_object(root))
		return root;
	if (size == 0)
		error_set(error, ERROR_FAILED, "it is empty");
	else if (memchr(text, '\0', size))
		error_set(error, ERROR_FAILED, "it is in UTF-16, or is not text");
	else if (!root && mistake.line > 1)
		error_set(error, ERROR_FAILED, "it is not a JSON object: there is a mistake on line %d",
			  mistake.line);
	else
		error_set(error, ERROR_FAILED, "it is not a JSON object");
	json_decref(root);
	return NULL;
}

char *service_dump_json(json_t *value)
{
	char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;

	if (!text)
		memory_exhausted();
	json_decref(value);
	return text;
}

const char *service_json_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

/* RFC 3339 allows a space for the T, and Python and date(1) print one. */
int64_t service_parse_time(const char *text)
{
	const size_t date_length = strlen("YYYY-MM-DD");
	char copy[64] = "";

	snprintf(copy, sizeof(copy), "%s", text);
	if (isdigit((unsigned char)copy[0]) && copy[date_length] == ' ')
		copy[date_length] = 'T';
	return reply_date(copy);
}

bool service_is_local(const char *host, const char *const *others)
{
	const char *colon = strrchr(host, ':');
	size_t length = colon && !strchr(colon, ']') ? (size_t)(colon - host) : strlen(host);
	char name[INET6_ADDRSTRLEN + 2];
	struct in_addr address;

	if (length >= sizeof(name))
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)length, host);
	for (; others && *others; others++)
		if (strcasecmp(name, *others) == 0)
			return true;
	if (inet_pton(AF_INET, name, &address) == 1)
		return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
	return strcasecmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0;
}

bool service_check_private(const struct url *url, struct error *error)
{
	if (strcmp(url->scheme, "https") == 0 || service_is_local(url->host, NULL))
		return true;
	return fail(error, ERROR_FAILED,
		    "a token goes in plain HTTP only to this machine, and not to %s (use https)", url->host);
}

bool service_is_metadata_url(const char *url)
{
	static const char *const starts[] = { "169.254.",
					      "[fd00:ec2:", "[fd20:ce:", "metadata.google.internal",
					      "100.100.100.200" };
	struct error ignored;
	struct url parts;
	bool found = false;

	if (!url_parse(url, NULL, &parts, &ignored))
		return false;
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		found |= strncasecmp(parts.host, starts[i], strlen(starts[i])) == 0;
	url_free(&parts);
	return found;
}

char *service_url(const char *scheme, const char *base, const char *path)
{
	bool is_host = !strstr(base, "://");
	size_t length = strlen(base);

	while (length > 0 && base[length - 1] == '/')
		length--;
	return text_printf("%s%s%.*s/%s", is_host ? scheme : "", is_host ? "://" : "", (int)length, base,
			   path);
}

bool service_read_endpoint(const char *text, const char *variable, struct url *url, struct error *error)
{
	if (!url_parse(text, NULL, url, error))
		return fail(error, error->kind, "cannot use the endpoint in %s: %s", variable,
			    error->message);
	url_trim_slashes(url->path, 0);
	if (url->query || *url->login)
		return fail(error, ERROR_USAGE,
			    "cannot use the endpoint in %s: it must not have a query or a password",
			    variable);
	return true;
}
