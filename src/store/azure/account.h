/* Where a storage account is, and the secret for it, as the variables of Azure's own tools give them. */
#pragma once

#include "cachepipe/http/url.h"

struct azure_account {
	char *name;          /* May be NULL without a key. */
	struct url endpoint; /* Its path ends in no slash. */
	bool has_own_endpoint;

	/* At most one of these is there. With neither, a token is looked for. */
	struct buffer key;         /* Decoded. */
	char *sas;                 /* A shared access signature: a query, without the question mark. */
	const char *secret_origin; /* The variable that it came from. */
};

/* `variables` are as `variables_copy` gives them. `account` starts zeroed; free it after a failure too. */
bool azure_account_read(const struct strings *variables, struct azure_account *account, struct error *error);
void azure_account_free(struct azure_account *account);
