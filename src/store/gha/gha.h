/* GitHub Actions' own cache, as gha://[PREFIX]. */
#pragma once

#include "store/driver.h"

extern const struct driver gha_driver;
