/* Google's tokens, from where its libraries look for "application default credentials". */
#pragma once

#include "cachepipe/store/store.h"
#include "store/identity/chain.h"

/*
 * The chain's settings are a `struct oauth_setup`, with all of Google's variables. `config` must outlive it.
 */
struct credentials_chain *gcs_identity_open(const struct store_config *config);
