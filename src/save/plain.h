/* The pipeline of a plain save: workers pack frames, and the calling thread uploads them in order. */
#pragma once

#include "save/saving.h"

/* Stores the tree under the key. STORE_EXISTS if another writer got there first. */
enum store_result plain_save(struct saving *saving, struct error *error);
