/* Sizes and times. */
#include "cachepipe/base/text/units.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size);
	uint64_t bytes, again;
	int64_t duration;
	struct error error;

	if (units_parse_size(text, &bytes, &error)) {
		/* What we print can be typed back in, and is right to its two decimals. */
		struct units_text printed = units_size(bytes);

		require(units_parse_size(printed.text, &again, &error));
		require((again > bytes ? again - bytes : bytes - again) <= bytes / 100);
	} else {
		require(error.kind == ERROR_USAGE);
	}
	require(units_parse_time(text, &duration, &error) ? duration >= 0 : error.kind == ERROR_USAGE);
	free(text);
	return 0;
}
