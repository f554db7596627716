#include "cachepipe/http/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/http/libcurl.h"

enum part {
	SCHEME,
	USER,
	PASSWORD,
	HOST,
	PORT,
	PATH,
	QUERY,
	PART_COUNT
};

static void assemble(char *const parts[PART_COUNT], struct url *url)
{
	url->scheme = text_copy(parts[SCHEME]);
	url->host = parts[PORT] ? text_printf("%s:%s", parts[HOST], parts[PORT]) : text_copy(parts[HOST]);
	url->login = parts[USER] ? text_printf("%s:%s@", parts[USER], parts[PASSWORD] ? parts[PASSWORD] : "")
				 : text_copy("");
	url->path = text_copy(parts[PATH]);
	url->query = parts[QUERY] ? text_copy(parts[QUERY]) : NULL;
}

static bool take_apart(CURLU *parsed, struct url *url, struct error *error)
{
	static const CURLUPart names[PART_COUNT] = { CURLUPART_SCHEME, CURLUPART_USER, CURLUPART_PASSWORD,
						     CURLUPART_HOST,   CURLUPART_PORT, CURLUPART_PATH,
						     CURLUPART_QUERY };
	char *parts[PART_COUNT] = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < PART_COUNT; i++)
		if (libcurl.url_get(parsed, names[i], &parts[i], CURLU_NO_DEFAULT_PORT) ==
		    CURLUE_OUT_OF_MEMORY)
			ok = fail_memory(error);
	if (ok && (!parts[SCHEME] || !parts[HOST] || !parts[PATH] ||
		   (strcmp(parts[SCHEME], "http") != 0 && strcmp(parts[SCHEME], "https") != 0)))
		ok = fail(error, ERROR_USAGE, "it must start with http:// or https://");
	if (ok)
		assemble(parts, url);
	for (size_t i = 0; i < PART_COUNT; i++)
		libcurl.free(parts[i]);
	return ok;
}

/* libcurl has words for its codes only since 7.80. */
static bool refuse(CURLUcode code, struct error *error)
{
	switch (code) {
	case CURLUE_OUT_OF_MEMORY:
		return fail_memory(error);
	case CURLUE_BAD_PORT_NUMBER:
		return fail(error, ERROR_USAGE, "its port is not a number up to 65535");
	case CURLUE_UNSUPPORTED_SCHEME:
		return fail(error, ERROR_USAGE, "it must start with http:// or https://");
	default:
		return fail(error, ERROR_USAGE,
			    "it is malformed (spaces and the like must be percent-encoded)");
	}
}

bool url_parse(const char *text, const char *base, struct url *url, struct error *error)
{
	*url = (struct url){ 0 };

	/* libcurl would take the first segment of the path for the host. */
	const char *slashes = strstr(text, "://");

	if (!base && !slashes)
		return fail(error, ERROR_USAGE, "it must start with http:// or https://");
	if (!base && (slashes[3] == '/' || slashes[3] == '\0'))
		return fail(error, ERROR_USAGE, "it has no host");

	if (!libcurl_load(error))
		return false;

	CURLU *parsed = libcurl.url();
	CURLUcode code = parsed ? CURLUE_OK : CURLUE_OUT_OF_MEMORY;

	if (code == CURLUE_OK && base)
		code = libcurl.url_set(parsed, CURLUPART_URL, base, 0);
	if (code == CURLUE_OK)
		code = libcurl.url_set(parsed, CURLUPART_URL, text, 0);

	bool ok = code == CURLUE_OK ? take_apart(parsed, url, error) : refuse(code, error);

	libcurl.url_cleanup(parsed);
	if (!ok)
		url_free(url);
	return ok;
}

void url_free(struct url *url)
{
	free(url->scheme);
	free(url->host);
	free(url->login);
	free(url->path);
	free(url->query);
	*url = (struct url){ 0 };
}

bool url_same_origin(const struct url *a, const struct url *b)
{
	return strcmp(a->scheme, b->scheme) == 0 && strcasecmp(a->host, b->host) == 0;
}

static void append_escaped(struct buffer *out, const char *text, size_t length)
{
	if (length == 0 || !libcurl_load(&(struct error){ 0 }))
		return;

	char *escaped = libcurl.easy_escape(NULL, text, (int)length);

	if (!escaped)
		memory_exhausted();
	buffer_printf(out, "%s", escaped);
	libcurl.free(escaped);
}

void url_append_path(struct buffer *out, const char *text)
{
	for (const char *slash; (slash = strchr(text, '/')); text = slash + 1) {
		append_escaped(out, text, (size_t)(slash - text));
		buffer_printf(out, "/");
	}
	append_escaped(out, text, strlen(text));
}

void url_append_value(struct buffer *out, const char *text)
{
	append_escaped(out, text, strlen(text));
}

void url_append_field(struct buffer *out, const char *name, const char *value)
{
	buffer_printf(out, "%s%s=", out->size ? "&" : "", name);
	url_append_value(out, value);
}

bool url_decode(char *text, bool plus_is_space)
{
	char *out = text;

	for (; *text; text++, out++) {
		if (*text != '%') {
			*out = (char)(plus_is_space && *text == '+' ? ' ' : *text);
			continue;
		}
		if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
			return false;
		*out = (char)strtoul((char[]){ text[1], text[2], '\0' }, NULL, 16);
		if (*out == '\0')
			return false;
		text += 2;
	}
	*out = '\0';
	return true;
}

void url_trim_slashes(char *text, size_t keep)
{
	for (size_t length = strlen(text); length > keep && text[length - 1] == '/'; length--)
		text[length - 1] = '\0';
}
