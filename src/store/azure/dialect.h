/* Where a container's blobs are, how requests to them are signed, and what a refusal calls for. */
#pragma once

#include "store/azure/account.h"
#include "store/identity/chain.h"
#include "store/remote/remote.h"

struct azure_store {
	struct remote_store remote;
	char *container;
	char *prefix; /* Empty or ending in a slash; or the whole name of the one blob. */
	struct azure_account account;
	struct credentials_chain *chain; /* Asked only if the account has no secret. */

	/* Learnt from the server. */
	_Atomic int64_t skew;      /* Its clock less ours. */
	atomic_bool renames_range; /* Range is sent as x-ms-range. */
};

static inline struct azure_store *azure_of(const struct call *call)
{
	return (struct azure_store *)call->operation->backend;
}

extern const struct remote_dialect azure_dialect;

/* As a request's `name`: the container itself, rather than something under the store's prefix. */
extern const char azure_container_itself[];
