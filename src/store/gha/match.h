/* Fallbacks, which the service chooses among. */
#pragma once

#include "store/driver.h"

/* As `struct driver` wants it. */
enum store_result gha_match(struct call *call, struct strings *prefixes, char **matched);
