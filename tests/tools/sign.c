/*
 * sign SECONDS REGION METHOD URL BODY-SHA256|- TOKEN|- [HEADER...]: prints the headers of the signed
 * request.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "store/s3/sigv4.h"

static char *unless_dash(char *argument)
{
	return strcmp(argument, "-") == 0 ? NULL : argument;
}

int main(int argc, char **argv)
{
	if (argc < 7)
		return 2;

	struct sigv4_request request = {
		.time = strtoll(argv[1], NULL, 10) * SECOND,
		.region = argv[2],
		.method = argv[3],
		.url = argv[4],
		.payload_hash = unless_dash(argv[5]),
	};
	struct credentials credentials = { .access_key = "KEY",
					   .secret_key = "se/cr+et",
					   .session_token = unless_dash(argv[6]) };
	struct strings headers = { 0 };
	struct error error;

	for (int i = 7; i < argc; i++)
		strings_add(&headers, argv[i]);

	bool ok = sigv4_sign(&request, &credentials, &headers, &error);
	for (size_t i = 0; ok && i < headers.count; i++)
		puts(headers.items[i]);
	if (!ok)
		fprintf(stderr, "%s\n", error.message);
	strings_free(&headers);
	return !ok;
}
