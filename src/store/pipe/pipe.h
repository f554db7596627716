/* The store "-": standard input to read from, standard output to write to. */
#pragma once

#include "store/driver.h"

extern const struct driver pipe_driver;
