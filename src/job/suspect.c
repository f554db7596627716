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

void suspect_note(const struct agent *agent, const struct store *store, const char *key)
{
	struct note_name name;

	if (name_note(store, key, &name))
		state_file_write(agent, FOLDER, name.text, NULL, 0);
}

bool suspect_is_noted(const struct agent *agent, const struct store *store, const char *key)
{
	struct note_name name;
	int fd = name_note(store, key, &name) ? state_file_open(agent, FOLDER, name.text) : -1;

	io_close(fd);
	return fd >= 0;
}

void suspect_clear(const struct agent *agent, const char *key)
{
	struct note_name name;

	if (name_note(agent->store, key, &name))
		state_file_remove(agent, FOLDER, name.text);
}
