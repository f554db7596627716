/* The sources that need no server. tests/cli/credentials.bats has the others. */
#include "store/s3/auth/credentials.h"

#include <fcntl.h>
#include <signal.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "sandbox.h"
#include "scripted_clock.h"
#include "store/s3/auth/parse.h"
#include "store/s3/auth/source.h"

static struct store_config config;
static struct credentials_chain *chain;
static struct credentials got;
static struct cancel cancel = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct error error;

static void reopen(void)
{
	credentials_close(chain);
	chain = credentials_open(&config, &error);
	ck_assert_msg(chain, "%s", error.message);
}

static enum credentials_result get(void)
{
	if (!chain)
		reopen();
	credentials_free(&got);
	return credentials_get(chain, &got, &cancel, &error);
}

static const char *access_key(void)
{
	ck_assert_msg(get() == CREDENTIALS_FOUND, "%s", error.message);
	return got.access_key;
}

static void assert_fails(const char *cause)
{
	reopen();
	ck_assert_int_eq(get(), CREDENTIALS_FAILED);
	assert_contains(error.message, cause);
	assert_lacks(error.message, "hunter2");
}

/* A credential_process that does `first`, and then gives the keys KEY1, KEY2... which last for an hour. */
static void use_process(const char *first)
{
	char *script = text_printf("echo >>calls\n%s\nprintf '{\"Version\": 1, \"AccessKeyId\": \"KEY%%d\", "
				   "\"SecretAccessKey\": \"s\", \"Expiration\": \"%%s\"}' "
				   "$(wc -l <calls) $(date -u -d '1 hour' +%%FT%%TZ)\n",
				   first);

	sandbox_put(".aws/config", "[default]\ncredential_process = sh 'the script'\n");
	sandbox_put("the script", script);
	free(script);
}

static off_t calls(void)
{
	struct stat status;

	return stat("calls", &status) == 0 ? status.st_size : 0;
}

START_TEST(pasted_variables_are_trimmed_and_come_before_the_profile)
{
	sandbox_enter();
	use_process("");
	setenv("AWS_ACCESS_KEY_ID", " KEY\r\n", 1);
	setenv("AWS_SECRET_ACCESS_KEY", "secret\n", 1);
	setenv("AWS_SESSION_TOKEN", "\n", 1);
	ck_assert_str_eq(access_key(), "KEY");
	ck_assert_str_eq(got.secret_key, "secret");
	ck_assert_ptr_null(got.session_token);
	ck_assert_str_eq(credentials_origin(chain), "the environment");
	ck_assert(!credentials_expire(chain, got.generation));
	ck_assert_int_eq(calls(), 0);
}
END_TEST

START_TEST(a_half_set_source_fails_rather_than_yield_to_the_next)
{
	sandbox_enter();
	use_process("");
	setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "token", 1);
	assert_fails("AWS_ROLE_ARN is not");
	setenv("AWS_SECRET_ACCESS_KEY", "hunter2", 1);
	assert_fails("AWS_ACCESS_KEY_ID is not");
	setenv("AWS_ACCESS_KEY_ID", "hunter2\nX-Header: 1", 1);
	assert_fails("line break");
}
END_TEST

START_TEST(finding_none_lists_every_place)
{
	static const char *const places[] = { "AWS_ACCESS_KEY_ID",          "AWS_WEB_IDENTITY_TOKEN_FILE",
					      ".aws/credentials (missing)", ".aws/config",
					      "AWS_CONTAINER_CREDENTIALS",  "AWS_EC2_METADATA_DISABLED" };

	sandbox_enter();
	sandbox_put(".aws/config", "[default]\nregion = eu-west-1\n");
	for (int round = 0; round < 2; round++) {
		error = (struct error){ 0 };
		ck_assert_int_eq(get(), CREDENTIALS_NONE);
		for (size_t i = 0; i < COUNT_OF(places); i++)
			assert_contains(error.message, places[i]);
	}
}
END_TEST

START_TEST(settings_come_from_the_option_then_the_variables_then_the_profile)
{
	static const char *const regions[] = { "AWS_DEFAULT_REGION", "AWS_REGION" };
	static const char *const endpoints[] = { "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3" };

	sandbox_enter();
	sandbox_put("conf", "[profile ci]\nregion = r\nendpoint_url = e\nca_bundle = c\ns3 =\n "
			    "addressing_style = path\n");
	setenv("AWS_CONFIG_FILE", "~/conf", 1);
	setenv("AWS_PROFILE", "ci", 1);
	reopen();
	ck_assert_pstr_eq(credentials_settings(chain)->region, "r");
	ck_assert_pstr_eq(credentials_settings(chain)->endpoint, "e");
	ck_assert_pstr_eq(credentials_settings(chain)->ca_bundle, "c");
	ck_assert_pstr_eq(credentials_settings(chain)->addressing, "path");
	for (size_t i = 0; i < 2; i++) {
		setenv(regions[i], regions[i], 1);
		setenv(endpoints[i], endpoints[i], 1);
		reopen();
		ck_assert_pstr_eq(credentials_settings(chain)->region, regions[i]);
		ck_assert_pstr_eq(credentials_settings(chain)->endpoint, endpoints[i]);
	}
	config.region = config.endpoint = "option";
	reopen();
	ck_assert_pstr_eq(credentials_settings(chain)->region, "option");
	ck_assert_pstr_eq(credentials_settings(chain)->endpoint, "option");
}
END_TEST

START_TEST(a_profile_that_cannot_be_used_says_why)
{
	sandbox_enter();
	sandbox_put(".aws/config",
		    "[profile sso]\nsso_session = corp\n"
		    "[profile hen]\nrole_arn = arn\nsource_profile = egg\n"
		    "[profile egg]\nrole_arn = arn\nsource_profile = hen\n"
		    "[profile bare]\nrole_arn = arn\n"
		    "[profile both]\nrole_arn = arn\nsource_profile = a\ncredential_source = Environment\n"
		    "[profile odd]\nrole_arn = arn\ncredential_source = Elsewhere\n"
		    "[profile unset]\nrole_arn = arn\ncredential_source = Environment\n"
		    "[profile code]\nrole_arn = arn\nsource_profile = a\nmfa_serial = 1\n"
		    "[profile chained]\nrole_arn = arn\nsource_profile = a\n"
		    "aws_access_key_id = hunter2\naws_secret_access_key = hunter2\n"
		    "[profile half]\naws_access_key_id = hunter2\n");
	setenv("AWS_PROFILE", "sso", 1);
	assert_fails("'sso' signs in with sso_session, which is not supported");
	setenv("AWS_PROFILE", "chained", 1);
	assert_fails("there is no profile 'a'");
	setenv("AWS_PROFILE", "hen", 1);
	assert_fails("source_profile leads in a circle");
	setenv("AWS_PROFILE", "bare", 1);
	assert_fails("needs exactly one of source_profile");
	setenv("AWS_PROFILE", "both", 1);
	assert_fails("needs exactly one of source_profile");
	setenv("AWS_PROFILE", "odd", 1);
	assert_fails("must be Environment, EcsContainer or Ec2InstanceMetadata");
	setenv("AWS_PROFILE", "unset", 1);
	assert_fails("is Environment: AWS_ACCESS_KEY_ID is not set");
	setenv("AWS_PROFILE", "code", 1);
	assert_fails("'code' has mfa_serial");
	setenv("AWS_PROFILE", "half", 1);
	assert_fails("has no aws_secret_access_key");
	setenv("AWS_PROFILE", "typo", 1);
	assert_fails("there is no profile 'typo'");
}
END_TEST

START_TEST(expired_keys_are_read_again_from_the_file)
{
	sandbox_enter();
	sandbox_put(".aws/config", "[default]\naws_session_token = of-other-keys\n");
	sandbox_put(".aws/credentials", "[default]\naws_access_key_id = OLD\naws_secret_access_key = s\n");
	ck_assert_str_eq(access_key(), "OLD");
	ck_assert_ptr_null(got.session_token);
	sandbox_put(".aws/credentials", "[default]\naws_access_key_id = NEW\naws_secret_access_key = s\n");
	ck_assert(credentials_expire(chain, got.generation));
	ck_assert_str_eq(access_key(), "NEW");
}
END_TEST

START_TEST(fetching_is_lazy_and_happens_once_for_each_expiry)
{
	sandbox_enter();
	use_process("");
	reopen();
	ck_assert_int_eq(calls(), 0);
	ck_assert_str_eq(access_key(), "KEY1");
	for (int report = 0; report < 3; report++) {
		ck_assert(credentials_expire(chain, 1));
		ck_assert_str_eq(access_key(), "KEY2");
	}
}
END_TEST

static _Atomic int64_t skipped;

static int64_t skipping_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec + skipped;
}

START_TEST(credentials_are_renewed_before_they_expire_and_kept_if_that_fails)
{
	sandbox_enter();
	use_process("test ! -e broken || exit 7");
	clock_inject(skipping_clock);
	ck_assert_str_eq(access_key(), "KEY1");
	skipped += 53 * 60 * SECOND;
	ck_assert_str_eq(access_key(), "KEY1");
	skipped += 3 * 60 * SECOND;
	ck_assert_str_eq(access_key(), "KEY2");

	sandbox_put("broken", "");
	skipped += 56 * 60 * SECOND;
	ck_assert_str_eq(access_key(), "KEY2");
	ck_assert_str_eq(access_key(), "KEY2");
	ck_assert_int_eq(calls(), 3);
	ck_assert(credentials_expire(chain, got.generation));
	ck_assert_int_eq(get(), CREDENTIALS_FAILED);
	assert_contains(error.message, "cannot renew");
}
END_TEST

struct caller {
	struct thread thread;
	struct cancel cancel;
	enum credentials_result result;
	struct error error;
};

static void call(void *context)
{
	struct caller *caller = context;
	struct credentials own;

	caller->result = credentials_get(chain, &own, &caller->cancel, &caller->error);
	credentials_free(&own);
}

static void start(struct caller *caller)
{
	cancel_init(&caller->cancel, NULL);
	ck_assert(thread_start(&caller->thread, "caller", 1, call, caller, &error));
}

static void interrupt(struct caller *caller)
{
	cancel_raise(&caller->cancel, &(struct error){ ERROR_CANCELLED, "interrupted" });
	thread_join(&caller->thread);
	ck_assert_int_eq(caller->result, CREDENTIALS_FAILED);
	ck_assert_int_eq(caller->error.kind, ERROR_CANCELLED);
}

START_TEST(many_threads_share_one_fetch)
{
	struct caller callers[8];

	sandbox_enter();
	use_process("");
	reopen();
	for (size_t i = 0; i < COUNT_OF(callers); i++)
		start(&callers[i]);
	for (size_t i = 0; i < COUNT_OF(callers); i++) {
		thread_join(&callers[i].thread);
		ck_assert_int_eq(callers[i].result, CREDENTIALS_FOUND);
	}
	ck_assert_int_eq(calls(), 1);
}
END_TEST

START_TEST(cancelling_one_caller_kills_its_process_and_spares_the_others)
{
	struct caller fetcher, waiter, survivor;

	sandbox_enter();
	use_process("test $(wc -l <calls) != 1 || exec sleep 600 3>running");
	ck_assert_int_eq(mkfifo("running", 0600), 0);
	reopen();
	start(&fetcher);

	int running = open("running", O_RDONLY | O_CLOEXEC);
	char byte;

	start(&waiter);
	start(&survivor);
	interrupt(&waiter);
	interrupt(&fetcher);
	ck_assert_int_eq(read(running, &byte, 1), 0);
	thread_join(&survivor.thread);
	ck_assert_int_eq(survivor.result, CREDENTIALS_FOUND);
}
END_TEST

START_TEST(a_process_starts_with_ordinary_signals)
{
	sigset_t term;

	sandbox_enter();
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &term, NULL);
	signal(SIGPIPE, SIG_IGN);
	use_process("kill -TERM $$");
	assert_fails("killed by signal 15");
	use_process("kill -PIPE $$");
	assert_fails("killed by signal 13");
}
END_TEST

START_TEST(a_process_that_misbehaves_is_named_and_never_quoted)
{
	sandbox_enter();
	use_process("exit 3");
	assert_fails("exited with status 3");
	use_process("exec yes hunter2");
	assert_fails("printed more than 64 KiB");
	use_process("echo hunter2; exit");
	assert_fails("not a JSON object");
	use_process("echo '{\"Version\": 2}'; exit");
	assert_fails("Version is not 1");
	sandbox_put(".aws/config", "[default]\ncredential_process = ./absent hunter2\n");
	assert_fails("./absent: No such file");
	sandbox_put(".aws/config", "[default]\ncredential_process = \"cat keys\"\n");
	assert_fails("its quotes make");
}
END_TEST

START_TEST(the_version_may_be_written_as_any_kind_of_one)
{
	static const char *const versions[] = { "1", "1.0", "\"1\"" };

	for (size_t i = 0; i < COUNT_OF(versions); i++) {
		char *text = text_printf(
			"{\"Version\": %s, \"AccessKeyId\": \"k\", \"SecretAccessKey\": \"s\"}", versions[i]);

		ck_assert(credentials_parse_process(text, strlen(text), &got, &error));
		credentials_free(&got);
		free(text);
	}
}
END_TEST

START_TEST(an_expiry_is_read_in_any_time_zone)
{
	static const char *const times[] = { "2030-01-01T00:00:00Z", "2030-01-01T00:00:00.000+00:00",
					     "2030-01-01T02:00:00+02:00", "2029-12-31 19:00:00-05:00" };

	for (size_t i = 0; i < COUNT_OF(times); i++) {
		ck_assert(credentials_parse_parts("k", "s", NULL, times[i], &got, &error));
		ck_assert_int_eq(got.expires, 1893456000 * SECOND);
		credentials_free(&got);
	}
	ck_assert(!credentials_parse_parts("k", "s", NULL, "soon", &got, &error));
}
END_TEST

/* The guard only parses: no connection is made. */
START_TEST(a_containers_token_goes_in_the_clear_only_to_its_agent)
{
	static const char *const allowed[] = { "http://127.0.0.1:8080/a", "http://127.9.9.9/",
					       "http://LOCALHOST/",       "http://[::1]:80/",
					       "http://[::1]:81/",        "http://169.254.170.2/v2",
					       "http://169.254.170.23/",  "http://[fd00:ec2::23]/",
					       "https://agent.invalid/" };
	static const char *const refused[] = { "http://agent.invalid/",
					       "http://127.0.0.1.invalid/",
					       "http://localhost.invalid/",
					       "http://127.0.0.1@agent.invalid/",
					       "http://agent.invalid/127.0.0.1",
					       "http://169.254.170.20/",
					       "http://192.0.2.1/",
					       "file:///token",
					       "127.0.0.1/a" };

	for (size_t i = 0; i < COUNT_OF(allowed); i++)
		ck_assert_msg(credentials_agent_check_url(allowed[i], &error), "refused %s", allowed[i]);
	for (size_t i = 0; i < COUNT_OF(refused); i++)
		ck_assert_msg(!credentials_agent_check_url(refused[i], &error), "allowed %s", refused[i]);
}
END_TEST

START_TEST(a_host_follows_the_partition_and_the_variant)
{
	static const struct {
		const char *region;
		struct endpoint_variant variant;
		const char *hosts;
	} cases[] = {
		{ "eu-west-1", { false, false }, "s3.eu-west-1.amazonaws.com sts.eu-west-1.amazonaws.com" },
		{ "us-west-2",
		  { true, false },
		  "s3-fips.us-west-2.amazonaws.com sts-fips.us-west-2.amazonaws.com" },
		{ "us-west-2",
		  { false, true },
		  "s3.dualstack.us-west-2.amazonaws.com sts.us-west-2.api.aws" },
		{ "us-west-2",
		  { true, true },
		  "s3-fips.dualstack.us-west-2.amazonaws.com sts-fips.us-west-2.api.aws" },
		{ "us-gov-west-1",
		  { true, false },
		  "s3-fips.us-gov-west-1.amazonaws.com sts.us-gov-west-1.amazonaws.com" },
		{ "cn-north-1",
		  { false, false },
		  "s3.cn-north-1.amazonaws.com.cn sts.cn-north-1.amazonaws.com.cn" },
		{ "us-iso-east-1",
		  { false, false },
		  "s3.us-iso-east-1.c2s.ic.gov sts.us-iso-east-1.c2s.ic.gov" },
		{ "us-isob-east-1",
		  { false, false },
		  "s3.us-isob-east-1.sc2s.sgov.gov sts.us-isob-east-1.sc2s.sgov.gov" },
		{ "eusc-de-east-1",
		  { false, false },
		  "s3.eusc-de-east-1.amazonaws.eu sts.eusc-de-east-1.amazonaws.eu" },
		{ "auto", { false, false }, "s3.auto.amazonaws.com sts.amazonaws.com" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct buffer hosts = { 0 };

		endpoint_append_s3(&hosts, cases[i].region, cases[i].variant);
		buffer_printf(&hosts, " ");
		endpoint_append_sts(&hosts, cases[i].region, cases[i].variant);
		ck_assert_str_eq(buffer_text(&hosts), cases[i].hosts);
		buffer_free(&hosts);
	}
}
END_TEST

UNIT_MAIN("credentials", a_host_follows_the_partition_and_the_variant,
	  pasted_variables_are_trimmed_and_come_before_the_profile,
	  a_half_set_source_fails_rather_than_yield_to_the_next, finding_none_lists_every_place,
	  settings_come_from_the_option_then_the_variables_then_the_profile,
	  a_profile_that_cannot_be_used_says_why, expired_keys_are_read_again_from_the_file,
	  fetching_is_lazy_and_happens_once_for_each_expiry,
	  credentials_are_renewed_before_they_expire_and_kept_if_that_fails, many_threads_share_one_fetch,
	  cancelling_one_caller_kills_its_process_and_spares_the_others,
	  a_process_starts_with_ordinary_signals, a_process_that_misbehaves_is_named_and_never_quoted,
	  the_version_may_be_written_as_any_kind_of_one, an_expiry_is_read_in_any_time_zone,
	  a_containers_token_goes_in_the_clear_only_to_its_agent)
