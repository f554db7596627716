#include "cachepipe/http/reply.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/http/libcurl.h"

#define LAST_SECOND (INT64_MAX / SECOND - 1)

/* Reads digits, and returns what follows them; NULL if there are none, or too many. */
static const char *take_number(const char *text, uint64_t *number)
{
	const char *start = text;

	for (*number = 0; *text >= '0' && *text <= '9'; text++) {
		unsigned digit = (unsigned)(*text - '0');

		if (*number > ((uint64_t)INT64_MAX - digit) / 10)
			return NULL;
		*number = *number * 10 + digit;
	}
	return text == start ? NULL : text;
}

bool reply_number(const char *text, uint64_t *number)
{
	const char *rest = take_number(text, number);

	return rest && *rest == '\0';
}

bool reply_content_range(const char *text, struct reply_range *range)
{
	if (strncasecmp(text, "bytes ", strlen("bytes ")) != 0)
		return false;
	text = take_number(text + strlen("bytes "), &range->start);
	if (!text || *text != '-')
		return false;
	text = take_number(text + 1, &range->end);
	if (!text || *text != '/')
		return false;
	range->end++;
	range->total = REPLY_UNKNOWN;
	return (strcmp(text + 1, "*") == 0 || reply_number(text + 1, &range->total)) &&
	       range->start < range->end && range->end <= range->total;
}

int64_t reply_date(const char *text)
{
	struct tm parts = { 0 };
	int64_t fraction = 0;

	if (!text || !libcurl_load(&(struct error){ 0 }))
		return 0;

	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
	int64_t seconds = rest ? timegm(&parts) : libcurl.getdate(text, NULL);

	if (rest && *rest == '.')
		for (int64_t scale = SECOND / 10; *++rest >= '0' && *rest <= '9'; scale /= 10)
			fraction += (*rest - '0') * scale;
	if (rest && strptime(rest, "%z", &parts))
		seconds -= parts.tm_gmtoff;
	return seconds < 0 || seconds > LAST_SECOND ? 0 : seconds * SECOND + fraction;
}

int64_t reply_retry_after(const char *text, int64_t now)
{
	uint64_t seconds;

	if (text && reply_number(text, &seconds))
		return (seconds < LAST_SECOND ? (int64_t)seconds : LAST_SECOND) * SECOND;

	int64_t date = reply_date(text);

	return now >= 0 && date > now ? date - now : 0;
}
