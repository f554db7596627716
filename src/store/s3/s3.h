/* A store in a bucket of S3, or of a service that takes its requests and its signatures. */
#pragma once

#include "store/remote/remote.h"

extern const struct driver s3_driver;

/* Presigned URLs, of version 4 and of version 2. */
extern const struct remote_signer s3_signer, s3_old_signer;
