#include "project/facts.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/secret.h"
#include "cachepipe/base/text/escape.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/key/files.h"

#define FACT_DIGITS 16
#define LONGEST_SHOWN 200

/* A value that is shorter than this would be found in harmless texts. */
#define SHORTEST_SECRET 8

static void digest_in_hex(const void *data, size_t size, size_t digits, char *hex)
{
	uint8_t digest[DIGEST_SIZE];
	struct error ignored;

	if (!digest_of(data, size, digest, &ignored))
		memory_exhausted();
	digest_hex(digest, digits / 2, hex);
}

json_t *facts_new(void)
{
	json_t *facts = json_object();

	if (!facts)
		memory_exhausted();
	return facts;
}

char *facts_encode(const json_t *facts)
{
	char *text = json_dumps(facts, JSON_COMPACT | JSON_SORT_KEYS);

	if (!text)
		memory_exhausted();
	return text;
}

void facts_digest(const json_t *facts, size_t digits, char *hex)
{
	AUTO_FREE char *text = facts_encode(facts);

	digest_in_hex(text, strlen(text), digits, hex);
}

static bool holds_a_secret(const char *text)
{
	for (char **variable = environ; *variable; variable++) {
		size_t length = strcspn(*variable, "=");
		const char *value = *variable + length + ((*variable)[length] == '=');

		if (secret_is_name(*variable, length) && strlen(value) >= SHORTEST_SECRET &&
		    strstr(text, value))
			return true;
	}
	return false;
}

void facts_add(json_t *facts, const char *label, const void *value, size_t size, const char *shown)
{
	AUTO_FREE char *line = text_copy_part(holds_a_secret(shown) ? "" : shown, LONGEST_SHOWN);
	json_auto_t *key = escape_json(label);
	char digest[FACT_DIGITS + 1];

	line[strcspn(line, "\r\n")] = '\0';
	digest_in_hex(value, size, FACT_DIGITS, digest);
	if (json_object_set_new(facts, json_string_value(key),
				json_pack("[so]", digest, escape_json(line))) != 0)
		memory_exhausted();
}

const char *facts_first_changed(const json_t *facts, const json_t *earlier)
{
	const char *label;
	json_t *fact;

	json_object_foreach(
		(json_t *)facts, label,
		fact) if (!json_equal(json_array_get(fact, 0),
				      json_array_get(json_object_get(earlier, label), 0))) return label;
	return NULL;
}

/* Turns each "scheme://user:password@host" into "scheme://host", in place. */
static void remove_url_credentials(char *text)
{
	for (char *host = text; (host = strstr(host, "://"));) {
		host += strlen("://");

		char *sign = memrchr(host, '@', strcspn(host, "/\"' \t\r\n"));

		if (sign)
			memmove(host, sign + 1, strlen(sign + 1) + 1);
	}
}

void facts_add_text(json_t *facts, const char *label, const char *text, bool may_show)
{
	AUTO_FREE char *clean = text_copy(text);

	remove_url_credentials(clean);
	facts_add(facts, label, clean, strlen(clean), may_show ? clean : "");
}

/* Whether the line gives a value to something that is named like a secret, in INI, TOML or YAML. */
static bool sets_a_secret(const char *line)
{
	for (const char *at = line; *at;) {
		size_t length = 0;

		while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '-')
			length++;

		char next = at[length + strspn(at + length, "\"' \t")];

		if (length > 0 && (next == '=' || next == ':') && secret_is_name(at, length))
			return true;
		at += length > 0 ? length : 1;
	}
	return false;
}

/* A CI often writes a new token into one of these for each job. */
static bool may_hold_credentials(const char *name)
{
	static const char *const endings[] = { ".npmrc",        ".yarnrc",       ".yarnrc.yml", ".netrc",
					       "bunfig.toml",   "pip.conf",      "uv.toml",     "config.toml",
					       ".cargo/config", ".bundle/config" };

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (text_ends_with(name, endings[i]))
			return true;
	return false;
}

bool facts_add_file(const struct planner *planner, json_t *facts, const char *name, struct error *error)
{
	AUTO_FREE char *path = key_files_path(name, planner->places.work.resolved, error);
	CLEANUP(buffer_free) struct buffer content = { 0 }, settings = { 0 };

	if (!path || !cancel_check(planner->context.cancel, error))
		return false;
	if (!files_read(planner, path, &content))
		return fail_errno(error, "cannot read %s for the key", path);
	if (!may_hold_credentials(name) || memchr(content.data, '\0', content.size)) {
		facts_add(facts, name, content.data, content.size, "");
		return true;
	}
	for (char *rest = (char *)content.data, *line; (line = strsep(&rest, "\n"));)
		if (*line && !sets_a_secret(line))
			buffer_printf(&settings, "%s\n", line);

	/* A file with nothing but a token is as good as none. */
	if (settings.size > 0)
		facts_add_text(facts, name, buffer_text(&settings), false);
	return true;
}

static bool add_tool(struct planner *planner, const struct spec *spec, const char *declared, bool is_optional,
		     json_t *facts, struct error *error)
{
	AUTO_FREE char *directory = paths_directory(planner, spec);
	AUTO_FREE char *command = paths_expand_text(planner, spec, declared, error);
	const char *answer = command ? tools_ask(&planner->tools, directory, command, error) : NULL;

	if (!answer && (!command || !is_optional || error->kind == ERROR_CANCELLED))
		return false;
	facts_add_text(facts, declared, answer ? answer : "(not there)", true);
	return true;
}

bool facts_add_tools(struct planner *planner, const struct spec *spec, bool with_optional, json_t *facts,
		     struct error *error)
{
	const struct strings *needed = spec_list(spec, FIELD_TOOLS),
			     *optional = spec_list(spec, FIELD_OPTIONAL_TOOLS);

	for (size_t i = 0; i < needed->count; i++)
		if (!add_tool(planner, spec, needed->items[i], false, facts, error))
			return false;
	for (size_t i = 0; with_optional && i < optional->count; i++)
		if (!add_tool(planner, spec, optional->items[i], true, facts, error))
			return false;
	return true;
}

void facts_add_variables(const struct strings *names, json_t *facts)
{
	for (char **variable = environ; *variable; variable++) {
		AUTO_FREE char *label = text_printf("$%.*s", (int)strcspn(*variable, "="), *variable);
		const char *name = label + 1, *value = getenv(name);
		bool is_wanted = strings_have(names, name);

		for (size_t i = 0; !is_wanted && i < names->count; i++)
			is_wanted =
				fnmatch(names->items[i], name, 0) == 0 && !secret_is_name(name, strlen(name));

		/* Any value may be a secret, so people see only that there is one. */
		if (is_wanted && value && *value)
			facts_add_text(facts, label, value, false);
	}
}

/* Adds the directories outside the system's packages in which a compiler or pkg-config may find headers. */
static void find_header_directories(struct strings *directories)
{
	static const char *const search_paths[] = { "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
						    "PKG_CONFIG_PATH" };
	static const char *const flags[] = { "CPPFLAGS",     "CFLAGS",     "CXXFLAGS",
					     "CGO_CPPFLAGS", "CGO_CFLAGS", "CGO_CXXFLAGS" };

	strings_add(directories, "/usr/local/include");
	for (size_t i = 0; i < COUNT_OF(search_paths); i++) {
		const char *value = getenv(search_paths[i]);
		AUTO_FREE char *copy = text_copy(value ? value : "");

		for (char *rest = copy, *directory; (directory = strsep(&rest, ":"));)
			if (*directory == '/')
				strings_add_once(directories, directory);
	}
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		const char *value = getenv(flags[i]), *previous = "";
		AUTO_FREE char *copy = text_copy(value ? value : "");

		for (char *rest = copy, *word; (word = strsep(&rest, " ")); previous = word) {
			if (text_starts_with(word, "-I/") || text_starts_with(word, "-isystem/"))
				strings_add_once(directories, strchr(word, '/'));
			else if (*word == '/' &&
				 (strcmp(previous, "-I") == 0 || strcmp(previous, "-isystem") == 0))
				strings_add_once(directories, word);
		}
	}
}

/* The files go by their bytes, since an agent that installs them anew gives them new times. */
static void add_headers(const struct planner *planner, const char *directory, json_t *facts)
{
	CLEANUP(strings_free) struct strings paths = { 0 };
	CLEANUP(buffer_free) struct buffer content = { 0 };
	json_auto_t *headers = facts_new();

	files_match(planner, directory, "**/*.h*", &paths);
	files_match(planner, directory, "*.pc", &paths);
	for (size_t i = 0; i < paths.count; i++) {
		/* Node.js puts some 50 MB of its own there, which only its addons read. */
		bool is_nodes = text_starts_with(paths.items[i] + strlen(directory), "/node/");

		if (!is_nodes && files_read(planner, paths.items[i], &content))
			facts_add(headers, paths.items[i], content.data, content.size, "");
	}

	AUTO_FREE char *label = text_printf("the headers in %s", directory), *all = facts_encode(headers);

	if (json_object_size(headers) > 0)
		facts_add(facts, label, all, strlen(all), "");
}

/* Package managers are asked in a thread of their own, since they take as long as all the compilers. */
struct package_inquiry {
	struct tools tools;
	struct buffer packages;
};

static void list_packages(void *context)
{
	static const char *const questions[] = {
		"dpkg-query -W -f '${db:Status-Abbrev}${binary:Package} ${Version}\\n' *-dev",
		"rpm -qa *-devel *-headers binutils",
		"apk list --installed *-dev *-headers binutils",
		"pacman -Q",
	};
	struct package_inquiry *inquiry = context;
	struct error ignored;

	for (size_t i = 0; i < COUNT_OF(questions); i++) {
		const char *answer = tools_ask(&inquiry->tools, "/", questions[i], &ignored);
		AUTO_FREE char *copy = text_copy(answer ? answer : "");
		CLEANUP(strings_free) struct strings lines = { 0 };

		/* dpkg also lists packages that it has only heard of, whose state starts with "un". */
		for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
			if (*line && !text_starts_with(line, "un "))
				strings_add(&lines, line);
		strings_sort(&lines);
		for (size_t j = 0; j < lines.count; j++)
			buffer_printf(&inquiry->packages, "%s\n", lines.items[j]);
	}
}

static bool add_compilers_and_headers(struct planner *planner, json_t *facts, struct error *error)
{
	static const char *const compilers[] = { "${CC:-cc} --version", "${CXX:-c++} --version",
						 "clang --version" };
	CLEANUP(strings_free) struct strings directories = { 0 };

	for (size_t i = 0; i < COUNT_OF(compilers); i++)
		if (!add_tool(planner, &(struct spec){ 0 }, compilers[i], true, facts, error))
			return false;
	find_header_directories(&directories);
	for (size_t i = 0; i < directories.count; i++)
		add_headers(planner, directories.items[i], facts);
	return true;
}

static bool describe_system(struct planner *planner, json_t *facts, struct error *error)
{
	struct package_inquiry inquiry = { .tools = { .cancel = planner->tools.cancel,
						      .warnings = planner->tools.warnings } };
	struct thread thread = { 0 };

	if (!thread_start(&thread, "packages", 1, list_packages, &inquiry, error))
		return false;

	bool ok = add_compilers_and_headers(planner, facts, error);

	thread_join(&thread);
	facts_add_text(facts, "the system's development packages", buffer_text(&inquiry.packages), false);
	buffer_free(&inquiry.packages);
	tools_free(&inquiry.tools);
	return ok && cancel_check(planner->context.cancel, error);
}

bool facts_add_system(struct planner *planner, json_t *facts, struct error *error)
{
	if (!planner->system_facts) {
		json_auto_t *found = facts_new();

		if (!describe_system(planner, found, error))
			return false;
		planner->system_facts = json_incref(found);
	}
	if (json_object_update(facts, planner->system_facts) != 0)
		memory_exhausted();
	return true;
}

void facts_add_processor(json_t *facts)
{
	CLEANUP(buffer_free) struct buffer processor = { 0 };

	machine_describe_processor(&processor);
	facts_add_text(facts, "the processor", buffer_text(&processor), true);
}
