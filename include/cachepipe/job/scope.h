/* What both directions work out before they touch a file: where names lead, and what is left alone. */
#pragma once

#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/fs/path/place.h"
#include "cachepipe/fs/path/units.h"
#include "cachepipe/job/job.h"

struct scope {
	struct places places;
	struct strings exclude_lines;
	struct pattern_rules excludes;
	struct unit_rules units;
	struct strings own; /* Resolved paths: local stores, and the files that the command writes. */
};

/* `stream` is the descriptor that "-" means. Free the scope whatever the result. */
bool scope_find(struct scope *scope, const struct agent *agent, const struct cache *cache, int stream,
		struct error *error);
void scope_free(struct scope *scope);

bool scope_add_rules(struct pattern_rules *rules, const struct strings *lines, struct error *error);
