/* What the CI service that runs this job says about it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whatever the service does not say is NULL. The strings last until `ci_close`. */
struct ci {
	const char *service;
	const char *job;
	const char *commit;
	const char *pull_request; /* Its number. It counts before a tag, and a tag before a branch. */
	const char *tag;
	const char *branch;
	const char *target; /* The branch that a pull request is to be merged into. */
	const char *default_branch;

	json_t *event; /* These two hold the strings that are not in the environment. */
	char text[256];
};

void ci_read(struct ci *ci);
void ci_close(struct ci *ci);
