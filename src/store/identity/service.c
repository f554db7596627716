/* What the sources that ask a server have in common. */
#include "store/s3/auth/source.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/textfile.h"

#define LARGEST_TOKEN (64 * KIB)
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

bool credentials_remote_send(const struct credentials_setup *setup, const struct transport_request *request,
			     struct transport_reply *reply, struct cancel *cancel, struct error *error)
{
	for (unsigned retry = 0;; retry++) {
		bool answered = transport_send(NULL, request, reply, cancel, error);
		bool may_retry = retry < setup->config->retries && retry < MOST_RETRIES;
		int64_t wait = FIRST_WAIT << retry;

		if (!may_retry || !(answered ? is_transient(reply) : reply->transient))
			return answered;
		transport_reply_free(reply);
		*reply = (struct transport_reply){ 0 };

		/* The clock's low digits are jitter enough to spread the jobs of one pipeline. */
		if (!cancel_sleep(cancel, wait + clock_wall() % 1000003 * wait / 1000003))
			return cancel_check(cancel, error);
	}
}

const char *credentials_remote_token(const char *path, struct buffer *text, struct error *error)
{
	if (!textfile_read(path, LARGEST_TOKEN, text)) {
		error_set_errno(error, "cannot read the token file %s", path);
		return NULL;
	}

	bool is_text = strlen(buffer_text(text)) == text->size;
	const char *token = textfile_trim(textfile_start((char *)text->data));

	if (is_text && *token)
		return token;
	error_set(error, ERROR_FAILED, "the token file %s is %s", path,
		  is_text ? "empty" : "in UTF-16, or is not text");
	return NULL;
}
