#include "cachepipe/job/suspect.h"

#include <string.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/io.h"
#include "cachepipe/job/state_file.h"

#define FOLDER "suspects"

struct note_name {
	char text[2 * DIGEST_SIZE + 1];
};

static bool name_note(const struct store *store, const char *key, struct note_name *name)
{
	uint8_t digest[DIGEST_SIZE];
	struct digester digester;
	struct error ignored;

	if (store_has(store, STORE_PIPE))
		return false;
	digester_begin(&digester);
	digester_add(&digester, store_name(store), strlen(store_name(store)) + 1);
	digester_add(&digester, key, strlen(key));
	if (!digester_end(&digester, digest, &ignored))
		return false;
	digest_hex(digest, DIGEST_SIZE, name->text);
	return true;
}

void suspect_note(const struct job *job, const struct store *store, const char *key)
{
	struct note_name name;

	if (name_note(store, key, &name))
		state_file_write(job, FOLDER, name.text, NULL, 0);
}

bool suspect_is_noted(const struct job *job, const struct store *store, const char *key)
{
	struct note_name name;
	int fd = name_note(store, key, &name) ? state_file_open(job, FOLDER, name.text) : -1;

	io_close(fd);
	return fd >= 0;
}

void suspect_clear(const struct job *job)
{
	struct note_name name;

	if (name_note(job->store, job->key, &name))
		state_file_remove(job, FOLDER, name.text);
}
