#include "project/built_in/built_in.h"

#include <string.h>

#include "cachepipe/base/text/textfile.h"

const struct built_in *built_in_find(const char *name)
{
	static const struct built_in *const all[] = {
		&built_in_bun,        &built_in_bundler,   &built_in_cargo, &built_in_ccache,
		&built_in_composer,   &built_in_deno,      &built_in_go,    &built_in_maven,
		&built_in_mypy,       &built_in_next,      &built_in_node,  &built_in_nuget,
		&built_in_pip,        &built_in_pixi,      &built_in_pnpm,  &built_in_poetry,
		&built_in_pre_commit, &built_in_terraform, &built_in_uv,    &built_in_zig,
	};

	for (size_t i = 0; i < COUNT_OF(all); i++)
		if (strcmp(all[i]->name, name) == 0)
			return all[i];
	return NULL;
}

const struct built_in *built_in_of(const struct planned *cache)
{
	static const struct built_in nothing;
	const char *name = spec_text(cache->spec, FIELD_BUILT_IN);

	return name ? built_in_find(name) : &nothing;
}

void built_in_set_variable(struct planned *cache, const char *setting)
{
	AUTO_FREE char *name = text_copy_part(setting, strcspn(setting, "="));

	if (!getenv(name))
		strings_add(&cache->variables, setting);
}

void built_in_match(const struct planner *planner, const struct planned *cache, const char *glob,
		    struct strings *paths)
{
	for (size_t i = 0; i < cache->paths.count; i++) {
		struct error ignored; /* The save will meet that error itself. */
		AUTO_FREE char *top = paths_absolute(planner, cache->paths.items[i], &ignored);

		if (top)
			files_match(planner, top, glob, paths);
	}
}

json_t *built_in_read_json(const struct planner *planner, const char *path)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };

	return files_read(planner, path, &content) ? json_loads(textfile_start((char *)content.data), 0, NULL)
						   : NULL;
}
