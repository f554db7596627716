/* Saving an entry: reserving a name, sending the parts, and committing. */
#pragma once

#include "store/driver.h"

extern const struct multipart_driver gha_multipart;
