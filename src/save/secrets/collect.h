/* Which strings a save looks for: the agent's secrets, each in the spellings that tools write it in. */
#pragma once

#include "cachepipe/base/table.h"
#include "cachepipe/job/scope.h"

/* Starts zeroed. */
struct secrets {
	struct strings spellings;
	struct strings origins; /* For each spelling, what a message calls the secret. */
	struct table seen;      /* The spellings, so that each is listed once. */
};

/* Adds the secrets in cachepipe's own credentials, the environment, the command and the credential files. */
void secrets_collect(struct secrets *secrets, const struct job *job, const struct scope *scope);

/* Adds the secrets in one "NAME=value". */
void secrets_add_variable(struct secrets *secrets, const char *variable);

/* Adds the secrets in the text of a tool's configuration, which messages call `name`. */
void secrets_add_file(struct secrets *secrets, const char *name, const char *text);

void secrets_free(struct secrets *secrets);
