/* The AWS config and credentials files. A credential_process is cut into words, and never run. */
#include "store/s3/auth/profile.h"

#include "cachepipe/base/process/program.h"
#include "fuzz.h"
#include "store/s3/auth/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "region", "aws_access_key_id", "s3.endpoint_url",
					     "credential_process" };
	struct profile profile = { .name = "default" };
	struct error error;

	for (enum profile_file file = 0; file < PROFILE_FILES; file++) {
		char *text = fuzz_text(data, size);

		require(profile_parse(&profile, file, "FILE", text, size, &error) ||
			strstr(error.message, "FILE"));
		free(text);
	}
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const char *value = profile_get(&profile, names[i]);
		struct strings words = { 0 };

		if (!value)
			continue;
		require(profile.exists && *value && !strpbrk(value, "\r\n"));
		require(!program_split(value, "it", &words, &error) || words.count > 0);
		strings_free(&words);
	}
	profile_free(&profile);
	return 0;
}
