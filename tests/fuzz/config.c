/* .cachepipe.yml. What is accepted must read the same once it has been written out. */
#include "project/config/config.h"

#include "cachepipe/project/plan.h"
#include "fuzz.h"

static bool same_lists(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return a->count == b->count;
}

static void check_round_trip(const struct spec *spec)
{
	struct plan plan = { .items = &(struct planned){ .spec = spec }, .count = 1 };
	struct buffer text = { 0 };
	struct config again;
	struct error error;

	/* libyaml reads escapes for characters that it will not write. */
	if (explained(plan_write_yaml(&plan, &text, &error))) {
		require(config_parse("again", text.data, text.size, &again, &error));
		require(again.caches.count == 1);
		for (enum field field = 0; field < FIELD_COUNT; field++)
			require(same_lists(spec_list(spec, field), spec_list(&again.caches.items[0], field)));
		config_free(&again);
	}
	buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config config;
	struct error error;

	if (explained(config_parse("file", data, size, &config, &error))) {
		for (size_t i = 0; i < config.caches.count; i++)
			if (!config.caches.items[i].fields[FIELD_PRESET].given)
				check_round_trip(&config.caches.items[i]);
	} else {
		require(error.kind == ERROR_USAGE && text_starts_with(error.message, "file:"));
		require(strtoul(error.message + strlen("file:"), NULL, 10) > 0);
	}
	config_free(&config);
	return 0;
}
