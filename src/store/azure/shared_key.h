/* Signing a request with a storage account's key. */
#pragma once

#include "cachepipe/http/transport.h"
#include "store/azure/account.h"

/*
 * Adds Authorization to `headers`, which are all the others. Of `wire`, only the method and the body matter.
 */
bool azure_sign(const struct azure_account *account, const struct transport_request *wire, const char *url,
		struct strings *headers, struct error *error);
