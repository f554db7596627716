/* az://CONTAINER/PREFIX: block blobs in Azure Storage. */
#pragma once

#include "store/driver.h"

extern const struct driver azure_driver;
