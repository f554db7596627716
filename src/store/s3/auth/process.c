/* credential_process: a program, named in a profile, that prints credentials as JSON. */
#include "store/s3/auth/source.h"

#include <stdlib.h>

#include "cachepipe/base/process/program.h"
#include "store/s3/auth/parse.h"

#define LARGEST_OUTPUT (64 * KIB)
#define MOST_SECONDS 60

static bool ask(const struct program *program, struct credentials *credentials, struct cancel *cancel,
		struct error *error)
{
	struct buffer output = { 0 };
	bool ok = program_run(program, &output, cancel, error);

	if (ok && !credentials_parse_process(buffer_text(&output), output.size, credentials, error))
		ok = fail(error, error->kind, "cannot use the output of %s: %s", program->title,
			  error->message);
	buffer_free(&output);
	return ok;
}

bool credentials_process_run(const char *command, struct credentials *credentials, struct cancel *cancel,
			     struct error *error)
{
	struct strings words = { 0 };
	bool ok = program_split(command, "credential_process", &words, error);

	if (ok) {
		char *title = text_printf("the credential_process %s", words.items[0]);
		struct program program = { .words = &words,
					   .title = title,
					   .errors = PROGRAM_STDERR_SHARED,
					   .largest_output = LARGEST_OUTPUT,
					   .most_seconds = MOST_SECONDS };

		ok = ask(&program, credentials, cancel, error);
		free(title);
	}
	strings_free(&words);
	return ok;
}
