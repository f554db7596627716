#include "cli/session.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/secret.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/key/key.h"
#include "cli/commands/auto.h"
#include "cli/options/conflicts.h"
#include "cli/options/pathlist.h"
#include "cli/output/log.h"
#include "cli/output/record.h"
#include "cli/private_keys.h"
#include "cli/process/process.h"

static const char *spill_directory(const struct options *options)
{
	const char *temporary = getenv("TMPDIR");

	if (options->spill_directory)
		return options->spill_directory;
	return temporary && *temporary ? temporary : "/var/tmp";
}

static struct agent describe_agent(const struct options *options)
{
	return (struct agent){
		.directory = options->directory,
		.outputs = { options->json, options->outputs },
		.exact_first = options->exact_first,
		.command = options->program,
		.read_only = options->read_only,
		.level = options->level ? (int)options->level : AGENT_DEFAULT_LEVEL,
		.level_is_auto = options->level == 0,
		.frame_size = (size_t)options->frame_size,
		.workers = (unsigned)options->workers,
		.connections = (unsigned)options->connections,
		.part_size = (size_t)options->part_size,
		.memory = (size_t)options->memory,
		.spill_directory = spill_directory(options),
		.spill_limit = options->spill_limit,
		.stage_in_file = strcmp(options->staging, "file") == 0,
		.local_cache_size = options->local_cache_size,
		.max_entries = options->max_entries,
		.max_bytes = options->max_bytes,
		.warnings = &log_warnings,
	};
}

static struct cache describe_cache(const struct options *options)
{
	return (struct cache){
		.sources = options->sources,
		.incremental = options->incremental,
		.no_follow = options->no_follow,
		.keep_owners = options->keep_owners,
	};
}

static struct save_request describe_save(const struct options *options)
{
	return (struct save_request){
		.check_secrets = options->check_secrets,
		.overwrite = options->overwrite,
		.update = options->update,
		.seek_parent = options->fallbacks.count > 0,
		.refresh_after = options->refresh_after,
		.skip_unreadable = options->skip_unreadable,
	};
}

static struct restore_request describe_restore(const struct options *options)
{
	struct restore_request request = {
		.mark_used = options->mark_used,
		.lookup_only = options->lookup_only,
		.exact_only = options->fail_on_fallback,
		.clean = options->clean,
		.keep_existing = options->keep_existing,
		.will_save = options->command == COMMAND_RUN,
		.split_is_optional = options->command == COMMAND_RUN,
		.split_granularity = options->split_granularity,
	};

	if (options->command == COMMAND_EXPORT && options->arguments.count > 1)
		request.export_file = options->arguments.items[1];
	if (options->split == OPTIONS_SPLIT_AUTO) {
		request.split = RESTORE_SPLIT_AUTO;
	} else if (options->split != OPTIONS_SPLIT_OFF) {
		request.split = RESTORE_SPLIT_SHARE;
		request.split_share = options->split;
	}
	return request;
}

struct task *session_add_task(struct session *session, const char *name)
{
	struct task *task = array_add(&session->tasks);

	task->name = name;
	task->cache = session->cache;
	task->restore_request = describe_restore(session->options);
	task->save_request = describe_save(session->options);
	return task;
}

void session_init(struct session *session, const struct options *options)
{
	bool adapts_retries = options->retries == OPTIONS_RETRIES_ADAPT;

	*session = (struct session){
		.options = options,
		.agent = describe_agent(options),
		.cache = describe_cache(options),
		.config = { .headers = options->headers,
			    .token = options->token,
			    .cacert = options->cacert,
			    .cert = options->cert,
			    .cert_key = options->cert_key,
			    .endpoint = options->endpoint,
			    .region = options->region,
			    .addressing = options->addressing,
			    .storage_class = options->storage_class,
			    .sse = options->sse,
			    .sse_kms_key = options->sse_kms_key,
			    .stall_timeout = options->stall_timeout,
			    .retries = adapts_retries ? STORE_USUAL_RETRIES : (unsigned)options->retries,
			    .adapts_retries = adapts_retries,
			    .warnings = &log_warnings },
		.standard = { .file = stdout, .name = "standard output" },
	};
	session->agent.cancel = &session->watchdog.cancel;
	summary_init(&session->summary);
	monitor_add(&session->summary.monitor);
}

static bool check_not_archive(const struct session *session, struct output *output, const char *option,
			      struct error *error)
{
	const struct options *options = session->options;
	bool writes_archive = options->command == COMMAND_SAVE || options->command == COMMAND_EXPORT;

	if (!output->is_stdout || !writes_archive || !conflicts_stdout_owner(options))
		return true;
	*output = (struct output){ 0 };
	return fail(error, ERROR_USAGE, "%s: standard output is taken by the archive (name a file)", option);
}

static bool open_output(const struct session *session, struct output *output, const char *option,
			const char *name, struct error *error)
{
	return output_open(output, option, name, output == &session->outputs, error) &&
	       check_not_archive(session, output, option, error);
}

static bool open_trace(struct session *session, struct error *error)
{
	const char *name = session->options->trace_format;
	struct trace_file *file = &session->trace_file;
	enum trace_format format = TRACE_NDJSON;

	if (!session->options->trace)
		return true;
	if (strcmp(name, "ndjson") != 0)
		format = strcmp(name, "text") == 0 ? TRACE_TEXT : TRACE_PERFETTO;
	if (!trace_file_open(file, session->options->trace, format, error) ||
	    !check_not_archive(session, &file->output, "--trace", error))
		return false;
	session->agent.outputs[2] = file->path ? file->path : session->options->trace;
	session->trace = trace_open(file->output.file, format, &session->watchdog.cancel);
	return true;
}

/* A place to spill to may be missing or read-only as long as nothing need be spilled. */
static bool check_directories(const struct session *session, struct error *error)
{
	const struct agent *agent = &session->agent;
	const char *spill = session->options->spill_directory;
	struct stat status;

	if (stat(agent->directory, &status) != 0) {
		if (session->options->command == COMMAND_SAVE)
			return fail(error, ERROR_USAGE, "-C: cannot work in %s: %m", agent->directory);
	} else if (!S_ISDIR(status.st_mode)) {
		return fail(error, ERROR_USAGE, "-C: %s is not a directory", agent->directory);
	}
	if (spill && stat(spill, &status) == 0 && !S_ISDIR(status.st_mode))
		return fail(error, ERROR_USAGE, "--spill-dir: %s is not a directory", spill);
	if (spill && agent->stage_in_file && access(spill, W_OK | X_OK) != 0)
		return fail(error, ERROR_USAGE, "--spill-dir: cannot spill to %s: %m", spill);
	return true;
}

static bool find_local_cache(struct session *session, struct error *error)
{
	const char *given = session->options->local_cache;

	session->agent.local_cache = given ? home_expand(given, error) : NULL;
	return session->agent.local_cache || !given;
}

/* An agent without a home does without the state. */
static bool find_state_directory(struct session *session, struct error *error)
{
	const char *given = session->options->state_directory;

	session->agent.state_directory = given ? home_expand(given, error) : home_state_directory(error);
	return session->agent.state_directory || (!given && error->kind == ERROR_USAGE);
}

static bool gather_paths(struct session *session, struct error *error)
{
	const struct options *options = session->options;
	struct cache *cache = &session->cache;

	if (!options_has_paths(options))
		return true;
	for (size_t i = 1; i < options->arguments.count; i++)
		if (!pathlist_add(options->arguments.items[i], &cache->paths, &cache->excludes, error))
			return false;
	for (size_t i = 0; i < options->path_lists.count; i++)
		if (!pathlist_read(options->path_lists.items[i], &cache->paths, &cache->excludes,
				   session->agent.cancel, error))
			return false;
	for (size_t i = 0; i < options->excludes.count; i++)
		strings_add(&cache->excludes, options->excludes.items[i]);

	/* A restore without PATHs takes everything, which an empty list does not ask for. */
	if (cache->paths.count == 0 && options->path_lists.count > 0)
		return fail(error, ERROR_USAGE, "the path list %s names no PATH",
			    options->path_lists.items[0]);
	if (options->command == COMMAND_KEY)
		return true;
	pathlist_warn_of_variables(&cache->paths, session->agent.directory, session->agent.warnings);
	if (cache->paths.count == 0 && (options->command != COMMAND_RESTORE || options->clean))
		return fail(error, ERROR_USAGE, "a PATH is needed, besides the !GLOBs that leave things out");
	return true;
}

static bool gather_units(struct session *session, struct error *error)
{
	const struct options *options = session->options;
	struct cache *cache = &session->cache;

	for (size_t i = 0; i < options->units.count; i++)
		cache->is_one_unit |= strcmp(options->units.items[i], "none") == 0;
	if (options->keep_unused && !units_parse_retention(options->keep_unused, &cache->keep_unused_time,
							   &cache->keep_unused_saves, error))
		return fail(error, ERROR_USAGE, "--keep-unused: %s", error->message);
	if (!cache->is_one_unit)
		cache->units = options->units;
	else if (options->units.count > 1)
		return fail(error, ERROR_USAGE, "--entry none cannot be combined with another --entry");
	else if (cache->keep_unused_time > 0 || cache->keep_unused_saves > 0)
		return fail(error, ERROR_USAGE,
			    "--keep-unused drops entries, and --entry none says that there are none");
	return true;
}

/* A template expands on a machine that has no store, nor a home to put one in. */
static bool open_stores(struct session *session, const struct address *address, struct error *error)
{
	if (options_only_plans(session->options))
		return true;
	if (session->options->command == COMMAND_KEY && !store_is_location(address->key))
		return true;
	return address_open(&session->agent, address, error);
}

static bool find_caches(struct session *session, const struct address *address, struct error *error)
{
	if (session->options->automatic && !options_only_plans(session->options))
		return auto_make_plan(session, error) && auto_add_caches(session, error);
	if (!gather_paths(session, error) || !gather_units(session, error) ||
	    !address_expand(&session->agent, &session->cache, address, error))
		return false;
	session_add_task(session, NULL);
	return true;
}

static void remember_url(const char *location)
{
	if (location && strstr(location, "://"))
		secret_remember("the store's URL", location);
}

/* A save searches the tree for these secrets. The stores add the credentials that they fetch themselves. */
static void remember_credentials(const struct options *options)
{
	const char *key_file = options->cert_key ? options->cert_key : options->cert;
	CLEANUP(buffer_free) struct buffer key = { 0 };

	secret_remember("the store's token", options->token);
	for (size_t i = 0; i < options->headers.count; i++)
		secret_remember("a --header", options->headers.items[i]);
	remember_url(options->store);
	remember_url(options_has_key(options) ? options->arguments.items[0] : NULL);
	for (size_t i = 0; i < options->fallback_stores.count; i++)
		remember_url(options->fallback_stores.items[i]);
	if (key_file && textfile_read_regular(key_file, MIB, &key))
		secret_remember("the key of the client certificate", buffer_text(&key));
}

bool session_open(struct session *session, struct error *error)
{
	const struct options *options = session->options;
	bool runs = options->command == COMMAND_RUN;
	bool one_key = options_has_key(options) && options->command != COMMAND_RM;
	bool reads =
		options->automatic || (one_key && (options->command != COMMAND_SAVE || options->incremental));
	struct address address = {
		.store = options->store,
		.key = one_key ? options->arguments.items[0] : NULL,
		.fallbacks = &options->fallbacks,
		.fallback_stores = reads ? &options->fallback_stores : NULL,
		.signed_as = options->signed_as,
		.config = &session->config,
		.details = &log_details,
	};

	process_hold_signals(runs);
	remember_credentials(options);
	return session_resume(session, options->soft_fail && !runs ? STATUS_DONE : STATUS_FAILED, error) &&
	       open_output(session, &session->json, "--json", options->json, error) &&
	       private_keys_load(options, &session->agent, error) && check_directories(session, error) &&
	       find_state_directory(session, error) && find_local_cache(session, error) &&
	       open_stores(session, &address, error) &&
	       open_output(session, &session->outputs, "--outputs", options->outputs, error) &&
	       open_trace(session, error) && find_caches(session, &address, error);
}

bool session_resume(struct session *session, int status, struct error *error)
{
	return watchdog_start(&session->watchdog, session->options->timeout, status, error);
}

bool session_pause(struct session *session)
{
	watchdog_stop(&session->watchdog);
	if (!session->signal)
		session->signal = session->watchdog.signal;
	if (!session->signal) {
		int pending = sigtimedwait(process_ending_signals(), NULL, &(struct timespec){ 0 });

		session->signal = pending > 0 ? pending : 0;
	}
	return session->signal == 0;
}

int session_complain(const struct session *session, const struct error *error)
{
	if (session->options->soft_fail && error->kind != ERROR_USAGE && error->kind != ERROR_PARTIAL) {
		log_warning("%s", error->message);
		return STATUS_DONE;
	}
	log_error("%s", error->message);
	if (error->kind == ERROR_USAGE)
		return STATUS_USAGE;
	return error->kind == ERROR_PARTIAL ? STATUS_PARTIAL : STATUS_FAILED;
}

int session_fail(struct session *session, enum command command, const struct error *error)
{
	struct report report = { .result = REPORT_ERROR, .error = *error };
	const struct outcome outcome = { .command = command,
					 .agent = &session->agent,
					 .cache = &session->cache,
					 .report = &report,
					 .io = summary_take(&session->summary) };
	int status = session_complain(session, error);

	if (session->json.file)
		output_json(&session->json, record_report(&outcome));
	return status;
}

int session_refuse(struct session *session, const struct error *error)
{
	const struct options *options = session->options;
	struct error ignored;

	if (options->json && !(conflicts_stdout_owner(options) && strcmp(options->json, "-") == 0))
		open_output(session, &session->json, "--json", options->json, &ignored);
	return session_fail(session, options->command, error);
}

static int close_outputs(struct session *session, int status)
{
	struct output *outputs[] = { &session->trace_file.output, &session->outputs, &session->json,
				     &session->standard };
	struct error error;
	int failed = trace_close(session->trace, &error) ? STATUS_DONE : session_complain(session, &error);

	for (size_t i = 0; i < COUNT_OF(outputs); i++)
		if (!output_close(outputs[i], &error))
			failed = session_complain(session, &error);
	return status == STATUS_DONE && !session->status_is_final ? failed : status;
}

int session_close(struct session *session, int status)
{
	address_close(&session->agent, &session->cache);
	trust_free(&session->agent.trust);
	encryption_free(&session->agent.encryption);
	free((void *)session->agent.state_directory);
	free((void *)session->agent.local_cache);
	strings_free(&session->cache.paths);
	strings_free(&session->cache.excludes);
	status = close_outputs(session, status);
	monitor_remove(&session->summary.monitor);
	summary_destroy(&session->summary);
	if (!session_pause(session))
		process_die_of(session->signal);
	tasks_free(&session->tasks);
	plan_free(&session->plan);
	free(session->trace_file.path);
	return status;
}
