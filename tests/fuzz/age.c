/* The header of an age file, with its first chunk; and the text of an identity file. */
#include "cachepipe/archive/encryption/age.h"

#include "fuzz.h"

/* The seeds are encrypted for this identity, whose private key is 32 bytes of 1. */
static struct age_identities *known_identities(void)
{
	static char text[] = "AGE-SECRET-KEY-1QYQSZQGPQYQSZQGPQYQSZQGPQYQSZQGPQYQSZQGPQYQSZQGPQYQSZ9K4CN";
	static struct age_identities identities;
	struct error error;

	if (!identities.items)
		require(age_identities_parse(text, &identities, &error));
	return &identities;
}

static void read_as_file(const uint8_t *data, size_t size)
{
	static uint8_t plain[AGE_CHUNK_SIZE];
	struct age_payload payload;
	struct error error;

	if (!explained(age_read_header(known_identities(), data, size, &payload, &error))) {
		require(error.kind == ERROR_CORRUPT || error.kind == ERROR_UNUSABLE);
		return;
	}
	require(age_starts(data, size) && payload.offset <= size);

	/* The MAC lets no header pass but those of the seeds. */
	require(payload.offset == (payload.is_named ? AGE_NAMED_HEADER_SIZE : AGE_USUAL_HEADER_SIZE));

	const struct age_chunks chunk = { 0, data + payload.offset, size - payload.offset, true };

	if (chunk.size <= AGE_SEALED_CHUNK_SIZE)
		(void)explained(age_open(&payload, chunk, plain, &error));
}

static void read_as_identities(const uint8_t *data, size_t size)
{
	struct age_identities identities = { 0 };
	char *text = fuzz_text(data, size), *original = fuzz_text(data, size);
	struct error error;

	if (explained(age_identities_parse(text, &identities, &error))) {
		require(identities.count > 0);
		for (size_t i = 0; i < identities.count; i++)
			require(strstr(original, identities.items[i].text));
	} else {
		require(error.kind == ERROR_USAGE && !strstr(error.message, "QYQSZQGP"));
	}
	age_identities_free(&identities);
	free(original);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_file(data, size);
	read_as_identities(data, size);
	return 0;
}
