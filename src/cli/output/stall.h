/* The stall summary: what a save or a restore was waiting for. */
#pragma once

#include "cachepipe/job/report.h"

struct stall_line {
	char text[320];
};

/* The three figures add up to the elapsed time as printed, and each is within 0.01 s of its true value. */
struct stall_line stall_line(const struct report *report, bool saving);
