/* The replies that are XML. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/http/reply.h"
#include "cachepipe/http/url.h"
#include "cachepipe/http/xml.h"

static bool is(const struct xml_element *element, unsigned depth, const char *name)
{
	return element->depth == depth && strcmp(element->name, name) == 0;
}

static bool keep(char **kept, const char *text)
{
	free(*kept);
	*kept = strdup(text);
	return *kept != NULL;
}

#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)

static bool on_s3_element(void *context, const struct xml_element *element)
{
	struct reply_s3 *reply = context;

	if (element->depth == 0)
		COPY(reply->root, element->name);
	else if (is(element, 1, "Code"))
		COPY(reply->code, element->text);
	else if (is(element, 1, "Message"))
		COPY(reply->message, element->text);
	else if (is(element, 1, "Region"))
		COPY(reply->region, element->text);
	else if (is(element, 1, "UploadId") && strlen(element->text) < sizeof(reply->upload_id))
		COPY(reply->upload_id, element->text);
	return true;
}

void reply_s3(const void *body, size_t size, struct reply_s3 *reply)
{
	struct error ignored;

	*reply = (struct reply_s3){ 0 };
	if (!xml_read(body, size, on_s3_element, reply, &ignored))
		reply->root[0] = '\0';
}

struct listing {
	struct reply_page *page;
	struct reply_item item; /* Being read. */
	bool recognised, truncated, encoded;
};

static void forget_item(struct listing *listing)
{
	free(listing->item.name);
	free(listing->item.upload_id);
	listing->item = (struct reply_item){ 0 };
}

static bool end_item(struct listing *listing)
{
	bool ok = !listing->item.name || reply_page_add(listing->page, &listing->item);

	forget_item(listing);
	return ok;
}

static bool on_bucket_element(void *context, const struct xml_element *element)
{
	struct listing *listing = context;
	struct reply_item *item = &listing->item;

	if (is(element, 2, "Key") || is(element, 2, "Prefix"))
		return keep(&item->name, element->text);
	if (is(element, 2, "UploadId"))
		return keep(&item->upload_id, element->text);
	if (is(element, 1, "NextContinuationToken") || is(element, 1, "NextKeyMarker"))
		return keep(&listing->page->next, element->text);
	if (is(element, 1, "NextUploadIdMarker"))
		return keep(&listing->page->next_upload_id, element->text);

	if (is(element, 2, "Size") && !reply_number(element->text, &item->size))
		item->size = 0;
	if (is(element, 2, "LastModified") || is(element, 2, "Initiated"))
		item->modified = reply_date(element->text);
	item->directory = is(element, 1, "CommonPrefixes");
	listing->truncated |= is(element, 1, "IsTruncated") && strcmp(element->text, "true") == 0;
	listing->encoded |= is(element, 1, "EncodingType") && strcmp(element->text, "url") == 0;
	listing->recognised =
		is(element, 0, "ListBucketResult") || is(element, 0, "ListMultipartUploadsResult");
	return element->depth != 1 || end_item(listing);
}

static bool read_listing(const void *body, size_t size, xml_closed *closed, struct listing *listing,
			 struct error *error)
{
	bool ok = xml_read(body, size, closed, listing, error);

	forget_item(listing);
	return ok && (listing->recognised || fail(error, ERROR_CORRUPT, "the reply is not a listing"));
}

bool reply_s3_page(const void *body, size_t size, struct reply_page *page, struct error *error)
{
	struct listing listing = { .page = page };

	if (!read_listing(body, size, on_bucket_element, &listing, error))
		return false;
	if (listing.truncated && (!page->next || !*page->next))
		return fail(error, ERROR_CORRUPT, "the listing is cut short, and does not say how to go on");
	if (!listing.truncated) {
		free(page->next);
		page->next = NULL;
	}

	/* A name that does not decode is not one of ours. */
	for (size_t i = 0; listing.encoded && i < page->count; i++)
		if (!url_decode(page->items[i].name, true))
			page->items[i].name[0] = '\0';
	return true;
}

static bool on_dav_element(void *context, const struct xml_element *element)
{
	struct listing *listing = context;
	struct reply_item *item = &listing->item;
	uint64_t size;

	if (is(element, 2, "href")) {
		url_trim_slashes(element->text, 0);

		char *slash = strrchr(element->text, '/');
		char *name = slash ? slash + 1 : element->text;

		return !url_decode(name, false) || keep(&item->name, name);
	}

	/* A property that the server lacks comes back empty, perhaps after those that it has. */
	if (is(element, 4, "getcontentlength") && reply_number(element->text, &size))
		item->size = size;
	if (is(element, 4, "getlastmodified") && *element->text)
		item->modified = reply_date(element->text);
	item->directory |= is(element, 5, "collection");
	listing->recognised = is(element, 0, "multistatus");
	return element->depth != 1 || end_item(listing);
}

bool reply_dav_page(const void *body, size_t size, struct reply_page *page, struct error *error)
{
	struct listing listing = { .page = page };

	return read_listing(body, size, on_dav_element, &listing, error);
}
