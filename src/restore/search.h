/*
 * What every command that reads a cache does: look it up, and read the first match that will do into a sink.
 *
 * An object that is replaced while it is read is read again. What else happens to a match that will not do
 * depends on why it was sought.
 */
#pragma once

#include "restore/sink/sink.h"

enum search_purpose {
	/* The first match is the one in question, and whatever is wrong with it is the error. */
	SEARCH_TO_JUDGE,

	/*
	 * A match that is damaged, untrusted or short of a pack is passed over with a warning. If no other
	 * follows, the result is a miss; but damage is an error, unless only signed caches count. A fallback
	 * that holds no file is taken only if there is no other.
	 */
	SEARCH_TO_USE,
};

/*
 * Leaves REPORT_HIT, _FALLBACK, _MISS or _ERROR in a report that has been started. The report says
 * `transferred` if a match was read and the sink has finished, so not if the request is only to look.
 */
struct restored search(const struct job *job, const struct restore_request *request,
		       enum search_purpose purpose, struct sink *sink, struct report *report);
