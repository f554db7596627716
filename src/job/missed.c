#include "cachepipe/job/missed.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/io.h"
#include "job/state_file.h"

#define FOLDER "missed"

/* The file's name is the whole note. */
static bool name_note(const struct job *job, char name[2 * DIGEST_SIZE + 1])
{
	char *place = text_printf("%s\n%s", store_name(job->store), job->key);
	uint8_t digest[DIGEST_SIZE];
	struct error ignored;
	bool ok = place && digest_of(place, strlen(place), digest, &ignored);

	if (ok)
		digest_hex(digest, sizeof(digest), name);
	free(place);
	return ok;
}

void missed_note(const struct job *job, bool missed)
{
	char name[2 * DIGEST_SIZE + 1];

	if (!name_note(job, name))
		return;
	if (missed)
		state_file_write(job, FOLDER, name, NULL, 0);
	else
		state_file_remove(job, FOLDER, name);
}

bool missed_take(const struct job *job)
{
	char name[2 * DIGEST_SIZE + 1];
	int fd = name_note(job, name) ? state_file_open(job, FOLDER, name) : -1;

	if (fd < 0)
		return false;
	io_close(fd);
	state_file_remove(job, FOLDER, name);
	return true;
}
