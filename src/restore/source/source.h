/*
 * Reading another tool's archive. The calling thread decodes it, since nothing in it can be found without
 * reading all that comes before, and the workers write its files.
 */
#pragma once

#include "restore/reading.h"

bool foreign_unpack(struct unpack *unpack, struct error *error);
