#include "store/s3/protocol.h"

const struct s3_limits s3_limits = {
	.parts = { .least_size = 5 * MIB, .largest_size = 5 * GIB, .count = 10000 },
	.page_items = 1000,
};
