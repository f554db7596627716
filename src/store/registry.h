/* Every kind of store. Nothing else outside a driver's folder names it. */
#pragma once

#include "store/driver.h"
#include "store/remote/remote.h"

extern const struct driver azure_driver, file_driver, gcs_driver, gha_driver, pipe_driver, s3_driver,
	webdav_driver;

/* URLs with Azure's shared access signature, and S3's presigned URLs of version 4 and of version 2. */
extern const struct remote_signer azure_signer, s3_signer, s3_old_signer;

/* By the location's scheme; one without any is a directory. An unknown scheme is ERROR_USAGE. */
const struct driver *registry_find(const char *location, struct error *error);

/* The driver of "-". */
const struct driver *registry_pipe(void);

/* The service that signed a URL with this query, which may be NULL; or NULL. */
const struct remote_signer *registry_find_signer(const char *query);
