#include "store/page.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/http/url.h"

bool page_add(struct page *page, const struct page_item *item)
{
	if (!array_grow(page))
		return false;

	struct page_item *copy = &page->items[page->count++];

	*copy = *item;
	copy->name = text_copy(item->name);
	copy->id = item->id ? text_copy(item->id) : NULL;
	return true;
}

void page_free(struct page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		free(page->items[i].name);
		free(page->items[i].id);
	}
	free(page->items);
	free(page->next);
	*page = (struct page){ 0 };
}

void page_strip(struct page *page, const char *start)
{
	for (size_t i = 0; i < page->count; i++) {
		char *name = page->items[i].name;
		const char *rest = text_starts_with(name, start) ? name + strlen(start) : "";

		memmove(name, rest, strlen(rest) + 1);
		if (page->items[i].directory)
			url_trim_slashes(name, 0);
	}
}

static void forget_item(struct page_reader *reader)
{
	free(reader->item.name);
	free(reader->item.id);
	reader->item = (struct page_item){ 0 };
}

bool page_end_item(struct page_reader *reader)
{
	bool ok = !reader->item.name || page_add(reader->page, &reader->item);

	forget_item(reader);
	return ok;
}

bool page_read_xml(const void *body, size_t size, xml_closed *closed, struct page_reader *reader,
		   struct error *error)
{
	bool ok = xml_read(body, size, closed, reader, error);

	forget_item(reader);
	return ok && (reader->recognised || fail(error, ERROR_CORRUPT, "the reply is not a listing"));
}

static enum store_result fetch_afresh(struct page_walk *walk, struct call *call,
				      const struct page_request *request, struct page *page)
{
	page_free(page);
	return cancel_check(call->cancel, call->error) ? walk->fetch(call, request, page) : STORE_FAILED;
}

static bool take_page(struct page_walk *walk, const struct call *call, const char *token,
		      const struct page *page)
{
	if (token && page->next && strcmp(token, page->next) == 0)
		return fail(call->error, ERROR_FAILED, "cannot list %s: the server repeats one page for ever",
			    call->operation->source);
	if (++walk->pages > PAGE_WALK_LIMIT)
		return fail(call->error, ERROR_FAILED,
			    "cannot list %s: the listing has more than %d pages (give a longer prefix)",
			    call->operation->source, PAGE_WALK_LIMIT);
	for (size_t i = 0; i < page->count; i++)
		if (!walk->take(walk->context, &page->items[i], call->error))
			return false;
	return true;
}

enum store_result page_walk(struct page_walk *walk, const struct call *call, const char *directory,
			    const char *prefix)
{
	struct page last = { 0 };
	enum store_result result;

	do {
		struct page_request request = { .directory = directory,
						.prefix = prefix,
						.token = last.next };
		struct call own = call_aside(call, call->error);
		struct page page = { 0 };

		result = CALL_WITH_RETRIES(&own, fetch_afresh(walk, &own, &request, &page));
		if (result == STORE_OK && !take_page(walk, call, last.next, &page))
			result = STORE_FAILED;
		page_free(&last);
		last = page;
	} while (result == STORE_OK && last.next);
	page_free(&last);
	return result;
}
