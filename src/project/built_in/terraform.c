/* Terraform and OpenTofu have no cache of providers until a variable names a directory that exists. */
#include <fcntl.h>
#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/directory.h"
#include "project/built_in/built_in.h"

/* Terragrunt starts several `init` at once, and Terraform does not lock its cache. */
static bool uses_terragrunt(const struct planner *planner)
{
	for (size_t i = 0; i < planner->files.count; i++)
		if (strcmp(name_leaf(planner->files.items[i]), "terragrunt.hcl") == 0)
			return true;
	return false;
}

static bool turn_cache_on(struct planner *planner, struct planned *cache, struct error *error)
{
	AUTO_FREE char *directory = paths_absolute(planner, cache->paths.items[0], error);

	if (!directory || !files_list(planner, error))
		return false;
	if (planner->request.purpose == PLAN_TO_RESTORE) {
		int fd = directory_make(AT_FDCWD, directory);

		if (fd < 0)
			return fail_errno(error, "cannot make %s", directory);
		io_close(fd);
	}

	AUTO_FREE char *setting = text_printf("TF_PLUGIN_CACHE_DIR=%s", directory);

	if (!uses_terragrunt(planner))
		built_in_set_variable(cache, setting);
	return true;
}

const struct built_in built_in_terraform = { .name = "terraform", .add_variables = turn_cache_on };
