#include "cachepipe/save/preview.h"

#include <unistd.h>

#include "cachepipe/fs/read/walk.h"
#include "save/saving.h"

/* The start of a save whose warnings and errors go nowhere. */
struct rehearsal {
	struct job job;
	struct scope scope;
	struct report report;
	struct saving saving;
	bool is_saving_open;
};

static bool begin(struct rehearsal *rehearsal, const struct job *job)
{
	struct error *error = &rehearsal->report.error;

	rehearsal->job = *job;
	rehearsal->job.warnings = NULL;
	report_start(&rehearsal->report);
	rehearsal->is_saving_open = scope_find(&rehearsal->scope, &rehearsal->job, STDOUT_FILENO, error);
	if (!rehearsal->is_saving_open)
		return false;
	return saving_open(&rehearsal->saving, &rehearsal->job, &rehearsal->scope, &rehearsal->report, error);
}

static void end(struct rehearsal *rehearsal)
{
	if (rehearsal->is_saving_open)
		saving_close(&rehearsal->saving);
	scope_free(&rehearsal->scope);
	report_free(&rehearsal->report);
}

bool preview_open(struct preview *preview, const struct job *job)
{
	struct rehearsal rehearsal;
	const struct saved_paths *paths = &rehearsal.saving.saved_paths;
	bool ok = begin(&rehearsal, job);

	*preview = (struct preview){ 0 };
	for (size_t i = 0; ok && i < paths->asked.count; i++)
		ok = strings_add(&preview->asked, paths->asked.items[i]);
	for (size_t i = 0; ok && i < paths->count; i++)
		ok = strings_add(&preview->found, paths->items[i].name);
	end(&rehearsal);
	return ok;
}

void preview_close(struct preview *preview)
{
	strings_free(&preview->asked);
	strings_free(&preview->found);
}

static bool finds_a_file(const struct saved_paths *paths, struct error *error)
{
	struct walk *walk = walk_new(paths, error);
	bool goes_on = walk != NULL, is_file = false;
	struct node node;

	while (goes_on && cancel_check(paths->cancel, error) && walk_next(walk, &node, error)) {
		/* Only directories come examined. */
		is_file = node.entry.name && !node.examined;
		goes_on = node.entry.name && !is_file;
		read_free_node(&node);
	}
	walk_free(walk);
	return is_file;
}

bool preview_has_files(const struct job *job)
{
	struct rehearsal rehearsal;
	bool has_files = begin(&rehearsal, job) &&
			 finds_a_file(&rehearsal.saving.saved_paths, &rehearsal.report.error);

	end(&rehearsal);
	return has_files;
}
