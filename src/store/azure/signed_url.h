/* Azure's blobs as a plain HTTP store, by a URL with a shared access signature. */
#pragma once

#include "store/remote/remote.h"

extern const struct remote_signer azure_signer;

/* What Azure's refusals mean, as a dialect wants it. */
void azure_interpret(struct remote_request *request);
