/*
 * libcurl is loaded when a URL first needs it, rather than linked: it brings some thirty libraries along, and
 * loading those takes longer than the rest of a small restore from a directory. The static program has it
 * built in.
 *
 * Name only functions that libcurl 7.76 has.
 */
#pragma once

#include <curl/curl.h>

#include "cachepipe/base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(F) \
	F(global_init) F(version_info) F(free) F(getdate) F(slist_append) F(slist_free_all) \
	F(easy_init) F(easy_setopt) F(easy_getinfo) F(easy_reset) F(easy_cleanup) F(easy_strerror) F(easy_escape) \
	F(multi_init) F(multi_setopt) F(multi_add_handle) F(multi_remove_handle) F(multi_perform) F(multi_poll) \
	F(multi_wakeup) F(multi_info_read) F(multi_cleanup) F(multi_strerror) \
	F(url) F(url_set) F(url_get) F(url_cleanup)
/* clang-format on */

#define LIBCURL_POINTER(name) __typeof__(curl_##name) *name; // NOLINT(bugprone-macro-parentheses)

/* `libcurl.easy_init` is `curl_easy_init`, once `libcurl_load` has succeeded. */
extern struct libcurl {
	LIBCURL_FUNCTIONS(LIBCURL_POINTER)
} libcurl;

/* From any thread, and as often as one likes. */
bool libcurl_load(struct error *error);
