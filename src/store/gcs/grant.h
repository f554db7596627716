/* Trading what one of Google's credential files holds for a token. */
#pragma once

#include "store/identity/oauth.h"

struct gcs_grant {
	const struct oauth_setup *setup;
	struct cancel *cancel;
};

/* `file` is the JSON of a service account, an external account, a user, or one that impersonates another. */
bool gcs_redeem(const struct gcs_grant *grant, const json_t *file, struct credentials *credentials,
		struct error *error);
