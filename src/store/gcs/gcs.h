/* gs://BUCKET/PREFIX: Google Cloud Storage, by its XML API. */
#pragma once

#include "store/driver.h"

extern const struct driver gcs_driver;
