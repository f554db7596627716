/* Tokens from Microsoft Entra: for a client's secret, a workload's identity or the machine's. */
#pragma once

#include "cachepipe/store/store.h"
#include "store/identity/chain.h"

/*
 * The chain's settings are a `struct oauth_setup`, with all of Azure's variables. `config` must outlive it.
 */
struct credentials_chain *azure_identity_open(const struct store_config *config);
