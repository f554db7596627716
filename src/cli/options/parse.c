#include "cli/options/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/text/suggest.h"
#include "cachepipe/base/text/units.h"
#include "cli/options/conflicts.h"

struct parser {
	char **next;
	struct options *options;
	bool has_command;                   /* Even one that is unknown. */
	bool given[sizeof(struct options)]; /* By field, which two switches can share. */
	bool used[OPTIONS_MAX];             /* By row of the table. */
};

bool parse_command(const char *name, enum command *command, struct error *error)
{
	static const char *const synonyms[][2] = { { "list", "ls" },      { "remove", "rm" },
						   { "delete", "rm" },    { "gc", "prune" },
						   { "upload", "save" },  { "download", "restore" },
						   { "exec", "run" },     { "check", "verify" },
						   { "info", "inspect" }, { "version", "--version" } };
	struct suggestion suggestion = { .typed = name, .length = strlen(name) };

	for (enum command each = 0; each < COMMAND_NONE; each++) {
		if (strcmp(name, options_commands[each].name) == 0) {
			*command = each;
			return true;
		}
		suggest_consider(&suggestion, options_commands[each].name);
	}
	for (size_t i = 0; i < COUNT_OF(synonyms); i++)
		if (strcmp(name, synonyms[i][0]) == 0)
			suggestion.best = synonyms[i][1];
	if (suggestion.best)
		return fail(error, ERROR_USAGE, "unknown command '%s' (did you mean '%s'?)", name,
			    suggestion.best);
	/* With the command left out, this may be a URL that holds a secret. */
	if (strstr(name, "://"))
		return fail(error, ERROR_USAGE, "a command must come before the URL (see cachepipe --help)");
	return fail(error, ERROR_USAGE, "unknown command '%s' (see cachepipe --help)", name);
}

#define DIGITS "0123456789"

static bool is_among(const char *text, const char *words, int (*compare)(const char *, const char *, size_t))
{
	while (*words) {
		size_t length = strcspn(words, " ");

		if (strlen(text) == length && compare(text, words, length) == 0)
			return true;
		words += length + (words[length] == ' ');
	}
	return false;
}

static bool set_switch(int *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (!text || is_among(text, "1 true yes on", strncasecmp))
		*field = option->value;
	else if (!is_among(text, "0 false no off", strncasecmp))
		return fail(error, ERROR_USAGE, "'%s' is neither true nor false", text);
	else if (*field == option->value)
		*field = 0;
	return true;
}

static bool set_count(uint64_t *field, const struct option_spec *option, const char *text,
		      struct error *error)
{
	if (option->choices && strcmp(text, option->choices) == 0) {
		*field = 0;
		return true;
	}
	errno = 0;
	*field = strtoull(text, NULL, 10);

	bool valid = text[strspn(text, DIGITS)] == '\0' && errno == 0 && *field >= option->least;

	if (option->most == 0)
		return valid || fail(error, ERROR_USAGE, "'%s' is not a whole number of at least %" PRIu64,
				     text, option->least);
	return (valid && *field <= option->most) ||
	       fail(error, ERROR_USAGE, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64 "%s%s",
		    text, option->least, option->most, option->choices ? ", or " : "",
		    option->choices ? option->choices : "");
}

static bool set_size(uint64_t *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (!units_parse_size(text, field, error))
		return false;
	if (*field < option->least)
		return fail(error, ERROR_USAGE, "'%s' is too small: the least is %s", text,
			    units_size(option->least).text);
	if (option->most && *field > option->most)
		return fail(error, ERROR_USAGE, "'%s' is too large: the most is %s", text,
			    units_size(option->most).text);
	return true;
}

static bool set_time(int64_t *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (!units_parse_time(text, field, error))
		return false;
	return (uint64_t)*field >= option->least || fail(error, ERROR_USAGE, "it must be more than zero");
}

static bool set_share(double *field, const char *text, struct error *error)
{
	char *end;

	if (strcmp(text, "auto") == 0 || strcmp(text, "off") == 0) {
		*field = text[0] == 'a' ? OPTIONS_SPLIT_AUTO : OPTIONS_SPLIT_OFF;
		return true;
	}
	*field = strtod(text, &end);
	/* strtod also takes signs, hexadecimal and "nan". */
	if (*end || text[strspn(text, DIGITS ".")] || *field > 1)
		return fail(error, ERROR_USAGE, "'%s' is not a share from 0 to 1, auto or off", text);
	return true;
}

static bool set_field(void *field, const struct option_spec *option, const char *text, struct error *error)
{
	if (option->type == OPTION_SWITCH)
		return set_switch(field, option, text, error);
	if (!*text)
		return fail(error, ERROR_USAGE, "the value is empty");

	switch (option->type) {
	case OPTION_COUNT:
		return set_count(field, option, text, error);
	case OPTION_SIZE:
		return set_size(field, option, text, error);
	case OPTION_TIME:
		return set_time(field, option, text, error);
	case OPTION_SHARE:
		return set_share(field, text, error);
	case OPTION_LIST:
		strings_add(field, text);
		return true;
	default:
		if (option->choices && !is_among(text, option->choices, strncmp))
			return fail(error, ERROR_USAGE, "'%s' is not one of: %s", text, option->choices);
		*(const char **)field = text;
		return true;
	}
}

/*
 * Turns an option's text, which must outlive `options`, into its field. For a switch the text is a variable's
 * "true" or "false", or NULL if the option was given. `origin` is what an error calls the option. A bad value
 * is ERROR_USAGE.
 */
static bool value_set(struct options *options, const struct option_spec *option, const char *origin,
		      const char *text, struct error *error)
{
	return set_field((char *)options + option->field, option, text, error) ||
	       fail(error, error->kind, "%s: %s", origin, error->message);
}

/* `attached` is the value that stood in the same argument, or NULL. */
static bool take_option(struct parser *parser, const struct option_spec *option, const char *attached,
			struct error *error)
{
	const char *text = attached;
	char origin[32];

	snprintf(origin, sizeof(origin), "--%s", option->name);
	parser->used[option - options_table] = true;
	parser->given[option->field] = true;
	if (option->type == OPTION_SWITCH) {
		if (attached)
			return fail(error, ERROR_USAGE, "%s takes no value", origin);
	} else if (option->type == OPTION_OUTPUT) {
		text = attached ? attached : "-";
	} else if (!attached) {
		if (!*parser->next || text_starts_with(*parser->next, "--"))
			return fail(error, ERROR_USAGE, "%s needs a value: %s %s", origin, origin,
				    option->argument);
		text = *parser->next++;
	}
	return value_set(parser->options, option, origin, text, error);
}

static const struct option_spec *find_name(const char *name, size_t length)
{
	for (size_t i = 0; i < options_count; i++)
		if (strlen(options_table[i].name) == length &&
		    strncmp(name, options_table[i].name, length) == 0)
			return &options_table[i];
	return NULL;
}

/* The agent's switch that `name` is the --no- form of, or NULL. */
static const struct option_spec *find_negated(const char *name)
{
	const char *rest = text_starts_with(name, "no-") ? name + strlen("no-") : "";
	const struct option_spec *option = find_name(rest, strlen(rest));

	return option && option->agent && option->type == OPTION_SWITCH ? option : NULL;
}

static bool take_long(struct parser *parser, const char *name, struct error *error)
{
	size_t length = strcspn(name, "= ");
	struct suggestion suggestion = { .typed = name, .length = length };
	const struct option_spec *option = find_name(name, length), *negated = find_negated(name);

	if (option && name[length] == ' ')
		return fail(error, ERROR_USAGE, "--%s and what follows it are quoted as one argument",
			    option->name);
	if (option)
		return take_option(parser, option, name[length] ? name + length + 1 : NULL, error);
	if (negated) {
		parser->given[negated->field] = true;
		return value_set(parser->options, negated, name, "false", error);
	}
	for (size_t i = 0; i < options_count; i++)
		suggest_consider(&suggestion, options_table[i].name);
	if (suggestion.best)
		return fail(error, ERROR_USAGE, "unknown option --%.*s (did you mean --%s?)", (int)length,
			    name, suggestion.best);
	return fail(error, ERROR_USAGE, "unknown option --%.*s (see cachepipe --help)", (int)length, name);
}

static const struct option_spec *find_letter(char letter)
{
	for (size_t i = 0; i < options_count; i++)
		if (options_table[i].letter == letter)
			return &options_table[i];
	return NULL;
}

static bool take_letters(struct parser *parser, const char *letters, struct error *error)
{
	const struct option_spec *meant = find_name(letters, strcspn(letters, "="));

	/* Otherwise -json would be -j with a bad count. */
	if (meant)
		return fail(error, ERROR_USAGE, "unknown option -%s (did you mean --%s?)", meant->name,
			    meant->name);
	for (; *letters; letters++) {
		const struct option_spec *option = find_letter(*letters);

		if (!option)
			return fail(error, ERROR_USAGE, "unknown option -%c (see cachepipe --help)",
				    *letters);
		if (option->type != OPTION_SWITCH)
			return take_option(parser, option, letters[1] ? letters + 1 : NULL, error);
		if (!take_option(parser, option, NULL, error))
			return false;
	}
	return true;
}

static bool take_word(struct parser *parser, const char *word, struct error *error)
{
	if (parser->has_command) {
		strings_add(&parser->options->arguments, word);
		return true;
	}
	parser->has_command = true;
	return parse_command(word, &parser->options->command, error);
}

static bool take_rest(struct parser *parser, struct error *error)
{
	bool ok = true;

	if (parser->options->command == COMMAND_RUN || (options_only_plans(parser->options) && *parser->next))
		parser->options->program = parser->next;
	for (; *parser->next; parser->next++)
		ok = ok && (parser->options->program || take_word(parser, *parser->next, error));
	return ok;
}

static bool take_argument(struct parser *parser, struct error *error)
{
	const char *argument = *parser->next++;

	if (argument[0] != '-' || argument[1] == '\0')
		return take_word(parser, argument, error);
	if (argument[1] != '-')
		return take_letters(parser, argument + 1, error);
	return argument[2] ? take_long(parser, argument + 2, error) : take_rest(parser, error);
}

static bool check_used(const struct parser *parser, struct error *error)
{
	enum command command = parser->options->command;

	for (size_t i = 0; i < options_count; i++)
		if (parser->used[i] && !options_table[i].agent &&
		    !options_matters(&options_table[i], command))
			return fail(error, ERROR_USAGE, "%s has no option --%s (see cachepipe %s --help)",
				    options_commands[command].name, options_table[i].name,
				    options_commands[command].name);
	return true;
}

/* A copy without the white space that pasting leaves around a value; NULL if that leaves nothing. */
static void read_variable(struct options *options, const char *name, char **copy)
{
	const char *text = getenv(name);

	*copy = NULL;
	if (!text)
		return;
	while (isspace((unsigned char)*text))
		text++;

	size_t length = strlen(text);

	while (length > 0 && isspace((unsigned char)text[length - 1]))
		length--;
	if (length == 0)
		return;
	strings_addf(&options->copies, "%.*s", (int)length, text);
	*copy = options->copies.items[options->copies.count - 1];
}

static bool take_variable(struct options *options, const struct option_spec *option, struct error *error)
{
	struct options_variable variable = options_variable(option);
	char *text, *rest;

	read_variable(options, variable.name, &text);
	if (!text)
		return true;

	/* PEM is one value, of many lines. */
	if (option->type != OPTION_LIST || strstr(text, "-----"))
		return value_set(options, option, variable.name, text, error);
	for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
		if (!value_set(options, option, variable.name, line, error))
			return false;
	return true;
}

/* A default that depends on the rest of the command line. A variable can still override it. */
static void imply(const struct parser *parser, const char *name, const char *value)
{
	const struct option_spec *option = find_name(name, strlen(name));
	struct error none;

	if (!parser->given[option->field])
		value_set(parser->options, option, name, value, &none);
}

static void take_implied(const struct parser *parser)
{
	struct options *options = parser->options;

	if (options->config || options->only.count > 0)
		options->automatic = true;
	if (options_only_plans(options))
		return;
	if (options->command == COMMAND_RUN || options->automatic)
		imply(parser, "soft-fail", "true");
	if (!options->automatic)
		return;
	imply(parser, "incremental", "true");
	imply(parser, "mark-used", "true");
	imply(parser, "exact-first", "true");
	imply(parser, "check-secrets", "true");
	imply(parser, "level", "auto");
}

static bool take_environment(const struct parser *parser, struct error *error)
{
	struct options *options = parser->options;
	char *token;

	take_implied(parser);
	for (size_t i = 0; i < options_count; i++) {
		const struct option_spec *option = &options_table[i];

		if (option->agent && options_matters(option, options->command) &&
		    !parser->given[option->field] && !take_variable(options, option, error))
			return false;
	}
	/* This variable has no option, since a command line shows to every user of the machine. */
	read_variable(options, "CACHEPIPE_TOKEN", &token);
	options->token = token;
	options->has_sign_key_variable = getenv("CACHEPIPE_SIGN_KEY") != NULL;

	/* A job that was meant to encrypt must not save in the clear, whatever --no-read-only says. */
	options->is_encrypt_key_withheld =
		!options->encrypt_key && getenv("CACHEPIPE_ENCRYPT_KEY") &&
		options_matters(find_name("encrypt-key", strlen("encrypt-key")), options->command);
	if (options->is_encrypt_key_withheld)
		options->read_only = true;
	return true;
}

bool parse(char **argv, struct options *options, struct error *error)
{
	struct parser parser = { .next = argv[0] ? argv + 1 : argv, .options = options };
	struct error later;
	bool ok = true;

	*options = options_defaults;
	while (*parser.next)
		if (!take_argument(&parser, ok ? error : &later))
			ok = false;
	if (!ok || options->help || options->version)
		return ok;
	if (options->command == COMMAND_NONE)
		return fail(error, ERROR_USAGE, "a command is needed (see cachepipe --help)");
	return check_used(&parser, error) && take_environment(&parser, error) &&
	       conflicts_check(options, error);
}
