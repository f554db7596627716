#include "save/secrets/check.h"

#include <string.h>

#include "save/secrets/collect.h"
#include "save/secrets/matcher.h"

/* A tool that writes a secret into every entry would fill the log. */
#define MOST_WARNINGS 20

struct secret_check {
	const struct job *job;
	const struct unit_rules *units;
	struct secrets secrets;
	struct matcher *matcher;
	struct table excluded; /* The labels of units. It changes only between attempts. */
	atomic_bool has_abandoned;

	pthread_mutex_t lock;     /* Guards all below. */
	struct strings withheld;  /* The labels of units, */
	struct table is_withheld; /* and the same as a set. */
	struct table inodes; /* For a file with a secret and hard links: the index of its secret, plus 1. */
	bool withholds_all;
};

struct secret_check *secret_check_new(const struct job *job, const struct scope *scope)
{
	struct secret_check *check = memory_new(1, sizeof(*check));

	check->job = job;
	check->units = &scope->units;
	pthread_mutex_init(&check->lock, NULL);
	secrets_collect(&check->secrets, job, scope);
	if (check->secrets.spellings.count == 0) {
		secret_check_free(check);
		return NULL;
	}
	check->matcher = matcher_new(&check->secrets.spellings);
	return check;
}

void secret_check_free(struct secret_check *check)
{
	if (!check)
		return;
	matcher_free(check->matcher);
	secrets_free(&check->secrets);
	table_free(&check->excluded);
	strings_free(&check->withheld);
	table_free(&check->is_withheld);
	table_free(&check->inodes);
	pthread_mutex_destroy(&check->lock);
	free(check);
}

const char *secret_check_search(const struct secret_check *check, const void *data, size_t size)
{
	struct matcher_hit hit;

	return matcher_find(check->matcher, data, size, &hit) ? check->secrets.origins.items[hit.string]
							      : NULL;
}

size_t secret_check_overlap(const struct secret_check *check)
{
	return matcher_longest(check->matcher) - 1;
}

/* A name may itself hold the secret, so a message shows it only up to there. A new string. */
static char *redact(const struct secret_check *check, const char *text)
{
	size_t length = strlen(text);
	struct matcher_hit hit;

	while (matcher_find(check->matcher, text, length, &hit))
		length = hit.offset;
	return text_printf("%.*s%s", (int)length, text, text[length] != '\0' ? "***" : "");
}

static void set(uint64_t *cell, uint64_t value)
{
	if (!cell)
		memory_exhausted();
	*cell = value;
}

static void withhold_all_locked(struct secret_check *check, const char *what, const char *secret)
{
	AUTO_FREE char *shown = redact(check, what);

	if (!check->withholds_all)
		warning(check->job->agent->warnings, "not saving the cache: %s holds %s", shown, secret);
	check->withholds_all = true;
	check->has_abandoned = true;
}

void secret_check_withhold_all(struct secret_check *check, const char *what, const char *secret)
{
	pthread_mutex_lock(&check->lock);
	withhold_all_locked(check, what, secret);
	pthread_mutex_unlock(&check->lock);
}

static bool is_single_file(const struct node *node, const struct unit *unit)
{
	return node->entry.kind != ENTRY_DIRECTORY && strcmp(unit->label, node->entry.name) == 0;
}

static void withhold_locked(struct secret_check *check, const struct node *node, const struct unit *unit,
			    const char *secret)
{
	if (check->units->is_one_unit) {
		withhold_all_locked(check, read_path(node), secret);
		return;
	}
	if (table_find_name(&check->is_withheld, unit->label, unit->label_length))
		return;
	set(table_at_name(&check->is_withheld, unit->label, unit->label_length), true);
	strings_add(&check->withheld, unit->label);

	AUTO_FREE char *shown = redact(check, read_path(node));

	if (check->withheld.count <= MOST_WARNINGS)
		warning(check->job->agent->warnings, "not saving %s%s: it holds %s%s", shown,
			is_single_file(node, unit) ? "" : " or the rest of its entry", secret,
			check->withheld.count == MOST_WARNINGS ? " (further entries are not named)" : "");
}

static size_t index_of(const struct secret_check *check, const char *secret)
{
	size_t index = 0;

	while (check->secrets.origins.items[index] != secret)
		index++;
	return index;
}

bool secret_check_withhold(struct secret_check *check, const struct node *node, bool is_whole,
			   const char *secret)
{
	struct unit unit;

	unit_of(check->units, node->entry.name, &unit);

	/* The header has already named a saved path, and hard links count on the first name of their file. */
	bool is_saved_path = strcmp(node->entry.name, node->saved_path->name) == 0;
	bool stands_alone = is_whole && is_single_file(node, &unit) && !node->shared && !is_saved_path;

	pthread_mutex_lock(&check->lock);
	withhold_locked(check, node, &unit, secret);
	if (node->shared)
		set(table_at(&check->inodes, read_generation(node), node->inode),
		    index_of(check, secret) + 1);
	if (!stands_alone)
		check->has_abandoned = true;
	pthread_mutex_unlock(&check->lock);
	return stands_alone;
}

void secret_check_follow_link(struct secret_check *check, const struct node *node)
{
	uint64_t generation = read_generation(node);
	struct unit unit;

	pthread_mutex_lock(&check->lock);
	if (table_has(&check->inodes, generation, node->inode)) {
		const uint64_t *number = table_at(&check->inodes, generation, node->inode);

		if (!number)
			memory_exhausted();
		unit_of(check->units, node->entry.name, &unit);
		withhold_locked(check, node, &unit, check->secrets.origins.items[*number - 1]);
	}
	pthread_mutex_unlock(&check->lock);
}

bool secret_check_has_abandoned(const struct secret_check *check)
{
	return check && check->has_abandoned;
}

bool secret_check_excludes(const struct secret_check *check, const struct unit *unit)
{
	return check && table_find_name(&check->excluded, unit->label, unit->label_length);
}

bool secret_check_start_again(struct secret_check *check)
{
	for (size_t i = check->excluded.count; i < check->withheld.count; i++) {
		const char *label = check->withheld.items[i];

		set(table_at_name(&check->excluded, label, strlen(label)), true);
	}
	check->has_abandoned = false;
	return !check->withholds_all;
}

size_t secret_check_count(const struct secret_check *check)
{
	return check ? check->withheld.count : 0;
}

bool secret_check_fail(struct error *error)
{
	return fail(error, ERROR_CHANGED,
		    "files with the agent's secrets kept appearing while the tree was being saved");
}
