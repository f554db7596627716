/* The pipeline of an incremental save. */
#pragma once

#include "cachepipe/archive/incremental/chunker.h"
#include "cachepipe/archive/incremental/manifest_writer.h"
#include "cachepipe/job/state.h"
