/* Listings, which a store gives a page at a time. */
#pragma once

#include "cachepipe/http/xml.h"
#include "store/call.h"

struct page_item {
	char *name;
	char *id; /* Of an unfinished upload. */
	bool directory;
	bool is_link; /* What it leads to lies outside the store, or is listed twice. */
	uint64_t size;
	int64_t modified;
};

/* Starts zeroed; free it after a failure too. */
struct page {
	struct page_item *items;
	size_t count;
	size_t capacity;
	char *next; /* What asks for the next page, or NULL on the last. */
};

/* Copies `item`. False means out of memory. */
bool page_add(struct page *page, const struct page_item *item);
void page_free(struct page *page);

/*
 * Takes `start` off the items' names, and the last slash off directories'. A name that lacks it is emptied.
 */
void page_strip(struct page *page, const char *start);

/* For reading a page from XML: the first member of the context that `closed` gets. */
struct page_reader {
	struct page *page;
	struct page_item item; /* Being read; its strings are the reader's. */
	bool recognised;       /* The root was that of a listing. */
};

/* Adds the item, if it has a name, and begins the next. False means out of memory. */
bool page_end_item(struct page_reader *reader);

/* Fails with ERROR_CORRUPT if the body is malformed, or is not recognised. */
bool page_read_xml(const void *body, size_t size, xml_closed *closed, struct page_reader *reader,
		   struct error *error);

/* The page is of what lies directly in `directory`, with names relative to that. */
struct page_request {
	const char *directory; /* Within the backend: empty, or ending in a slash. */
	const char *prefix;    /* What the names that matter start with. Others may be given too. */
	const char *token;     /* The last page's `next`, or NULL. */
};

/* Ten million objects, at the usual thousand a page. */
#define PAGE_WALK_LIMIT 10000

struct page_walk {
	enum store_result (*fetch)(struct call *call, const struct page_request *request, struct page *page);
	bool (*take)(void *context, const struct page_item *item, struct error *error);
	void *context;
	size_t pages; /* Fetched so far. */
};

/* Passes every item of every page to `take`. Each page has attempts of its own, so `call` is not changed. */
enum store_result page_walk(struct page_walk *walk, const struct call *call, const char *directory,
			    const char *prefix);
