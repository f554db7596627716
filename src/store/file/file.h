/* A store in a directory. */
#pragma once

#include "store/driver.h"

extern const struct driver file_driver;
