/* The exit statuses, which the manual explains. */
#pragma once

enum status {
	STATUS_DONE,
	STATUS_FAILED,
	STATUS_USAGE,
	STATUS_NO_MATCH,
	STATUS_PARTIAL,
};
