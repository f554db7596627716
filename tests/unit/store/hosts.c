/* Where each cloud's store is, by its settings. The URLs are only spelled: no request is made. */
#include <stdlib.h>
#include <string.h>

#include "store/identity/service.h"
#include "store/remote/remote.h"
#include "unit.h"

/* `settings` are NAME=value, with spaces between them. */
static void expect_url(const char *location, const char *settings, const char *wanted)
{
	const struct store_config config = { 0 };
	char *words = strdup(settings), *rest = words;
	struct error error = { 0 };

	ck_assert(words && clearenv() == 0 && setenv("HOME", "/nonexistent", 1) == 0);
	while (rest && *rest)
		ck_assert_int_eq(putenv(strsep(&rest, " ")), 0);

	struct store *store = store_open(location, &config, &error);
	struct operation operation;

	ck_assert_msg(store, "%s", error.message);
	ck_assert(operation_start(&operation, store, "k", "stat", SPAN_METADATA, &error));

	struct call call = { .operation = &operation, .error = &error };
	struct remote_request request = { .call = &call };
	struct buffer url = { 0 };

	remote_of(&call)->dialect->locate(&request, operation.name, &url);
	ck_assert_str_eq(buffer_text(&url), wanted);
	buffer_free(&url);
	operation_finish(&operation, NULL);
	store_close(store);
	clearenv();
	free(words);
}

START_TEST(s3_goes_by_the_region_and_the_kind_of_endpoint)
{
	expect_url("s3://b", "AWS_REGION=eu-west-1", "https://b.s3.eu-west-1.amazonaws.com/k.tar.zst");
	expect_url("s3://b", "AWS_REGION=us-west-2 AWS_USE_FIPS_ENDPOINT=true",
		   "https://b.s3-fips.us-west-2.amazonaws.com/k.tar.zst");
	expect_url("s3://b", "AWS_REGION=cn-north-1 AWS_USE_DUALSTACK_ENDPOINT=true",
		   "https://b.s3.dualstack.cn-north-1.amazonaws.com.cn/k.tar.zst");
	expect_url("s3://b.c", "AWS_REGION=us-iso-east-1",
		   "https://s3.us-iso-east-1.c2s.ic.gov/b.c/k.tar.zst");
}
END_TEST

START_TEST(azure_goes_by_the_account_or_the_connection_string)
{
	expect_url("az://c/p/", "AZURE_STORAGE_ACCOUNT=a", "https://a.blob.core.windows.net/c/p/k.tar.zst");
	expect_url("az://c",
		   "AZURE_STORAGE_ACCOUNT=a "
		   "AZURE_STORAGE_CONNECTION_STRING=AccountName=b;EndpointSuffix=core.chinacloudapi.cn",
		   "https://b.blob.core.chinacloudapi.cn/c/k.tar.zst");
	expect_url("az://c", "AZURE_STORAGE_CONNECTION_STRING=UseDevelopmentStorage=true",
		   "http://127.0.0.1:10000/devstoreaccount1/c/k.tar.zst");
}
END_TEST

START_TEST(google_has_one_host_unless_another_is_named)
{
	expect_url("gs://b/p q", "", "https://storage.googleapis.com/b/p%20q/k.tar.zst");
	expect_url("gs://b", "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=https://private.example/storage/v1/",
		   "https://private.example/b/k.tar.zst");
}
END_TEST

START_TEST(metadata_services_are_known_by_their_addresses)
{
	ck_assert(service_is_metadata_url("http://169.254.169.254/metadata/identity"));
	ck_assert(service_is_metadata_url("http://Metadata.Google.Internal:80/"));
	ck_assert(!service_is_metadata_url("https://ci.example/169.254.169.254"));
}
END_TEST

UNIT_MAIN("hosts", s3_goes_by_the_region_and_the_kind_of_endpoint,
	  azure_goes_by_the_account_or_the_connection_string, google_has_one_host_unless_another_is_named,
	  metadata_services_are_known_by_their_addresses)
