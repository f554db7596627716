/*
 * The "subject token" of workload identity federation: what another provider, such as a CI system, says of
 * the job.
 */
#pragma once

#include "store/gcs/grant.h"

/* Writes it to `token`, which starts empty. `source` is an external account's credential_source, or NULL. */
bool gcs_fetch_subject(const struct gcs_grant *grant, json_t *source, struct buffer *token,
		       struct error *error);
