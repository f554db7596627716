/* What would make the next run faster. Only what can work, given how this one was run, is offered. */
#pragma once

#include "cachepipe/job/agent.h"
#include "cachepipe/job/report.h"
#include "cachepipe/measure/summary.h"

enum advice_store {
	ADVICE_PIPE,
	ADVICE_DIRECTORY,
	ADVICE_HTTP,
	ADVICE_PARTS, /* An HTTP store that takes an upload over several connections. */
};

struct advice_facts {
	const struct agent *agent;
	unsigned at_once; /* How many jobs divided the budget. */
	const struct report *report;
	const struct summary_totals *io;
	bool saving;
	bool foreign; /* The archive is another tool's. */
	enum advice_store store;
	unsigned cores;
	uint64_t machine_memory;
};

struct advice_line {
	char text[512];
};

/* The entry count and the median file size; then advice, if one stage took over half of a noticeable time. */
struct advice_line advice_line(const struct advice_facts *facts);
