#include "store/identity/bearer.h"

#include <string.h>

#include "store/identity/service.h"

bool bearer_authorize(struct credentials_chain *chain, struct remote_request *request,
		      const struct url *endpoint, struct strings *headers)
{
	struct call *call = request->call;
	struct credentials credentials;
	enum credentials_result result = credentials_get(chain, &credentials, call->cancel, call->error);

	if (result != CREDENTIALS_FOUND)
		return result == CREDENTIALS_NONE;
	request->signing.generation = credentials.generation;

	bool ok = service_check_private(endpoint, call->error);

	if (ok)
		strings_addf(headers, "Authorization: Bearer %s", credentials.session_token);
	credentials_free(&credentials);
	return ok;
}

static bool is_invalid_token(const struct remote_request *request)
{
	const char *code = request->verdict.code;

	/* Azure gives the last for an expired token under its older versions, and Azurite always. */
	return request->reply.status == 401 || strcmp(code, "ExpiredToken") == 0 ||
	       strcmp(code, "AuthenticationFailed") == 0;
}

const char *bearer_diagnose(struct credentials_chain *chain, struct remote_request *request, const char *role,
			    struct buffer *text)
{
	struct call *call = request->call;
	struct credentials current;
	struct error where;
	enum credentials_result result = credentials_get(chain, &current, call->cancel, &where);
	uint64_t sent = request->signing.generation;
	long status = request->reply.status;

	/* A token that has been replaced since is no longer there to be looked for. */
	if (current.generation != sent || service_echoes(request->verdict.message, current.session_token))
		request->verdict.message[0] = '\0';
	credentials_free(&current);

	/* To those who have not signed in, Azure denies that a private container exists. */
	if (!sent && result == CREDENTIALS_NONE && status / 100 == 4 && status != 429) {
		buffer_printf(text, "%s", where.message);
	} else if (sent && is_invalid_token(request)) {
		if (credentials_expire(chain, sent))
			call->retry.advice = RETRY_NOW;
		buffer_printf(text, "the token from %s has expired, or is not for this store",
			      credentials_origin(chain));
	} else if (sent && status == 403) {
		buffer_printf(text, "the identity from %s needs the role %s", credentials_origin(chain),
			      role);
	}
	return text->size ? buffer_text(text) : NULL;
}
