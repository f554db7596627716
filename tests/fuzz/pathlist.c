/* The lists of --paths-from. */
#include "cli/options/pathlist.h"

#include "fuzz.h"

static void check_and_free(struct strings *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		require(*lines->items[i] && !strpbrk(lines->items[i], "\r\n"));
	strings_free(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct strings paths = { 0 }, excludes = { 0 };
	struct error error;

	require(pathlist_parse(data, size, &paths, &excludes, &error) || error.kind == ERROR_USAGE);
	check_and_free(&paths);
	check_and_free(&excludes);
	return 0;
}
