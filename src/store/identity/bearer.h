/* For the dialect of a store that takes bearer tokens: sending one, and what a refusal of it means. */
#pragma once

#include "store/identity/chain.h"
#include "store/remote/remote.h"

/*
 * Adds the token, which goes in plain HTTP only to this machine. Where no source is set up it adds nothing,
 * and a public store will still answer.
 */
bool bearer_authorize(struct credentials_chain *chain, struct remote_request *request,
		      const struct url *endpoint, struct strings *headers);

/*
 * Has a token that the server calls invalid renewed, and keeps it out of the message. Returns advice if the
 * refusal may be for want of credentials, or of the `role` that they need; otherwise NULL.
 */
const char *bearer_diagnose(struct credentials_chain *chain, struct remote_request *request, const char *role,
			    struct buffer *text);
