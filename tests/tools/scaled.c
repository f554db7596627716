/* cachepipe itself, but for S3's limits: an upload has two parts, and a page two items. */
#include "cli/main.c" // NOLINT(bugprone-suspicious-include)
#include "store/s3/protocol.h"

const struct s3_limits s3_limits = {
	.parts = { .least_size = 5 * MIB, .largest_size = 5 * GIB, .count = 2 },
	.page_items = 2,
};
