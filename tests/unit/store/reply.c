#include "store/s3/reply.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "store/webdav/listing.h"
#include "unit.h"

#define NOON (INT64_C(1700049600) * SECOND) /* 2023-11-15 */
#define TEXT(text) text, strlen(text)

static struct page page;
static struct error error;

START_TEST(s3_error_is_read_after_keep_alive_whitespace)
{
	struct s3_reply reply;

	s3_parse_reply(TEXT(" \n <?xml version='1.0'?><Error><Code>Moved</Code><Message>a &amp; b</Message>"
			    "<Region>eu-west-1</Region></Error>"),
		       &reply);
	ck_assert_str_eq(reply.root, "Error");
	ck_assert_str_eq(reply.code, "Moved");
	ck_assert_str_eq(reply.message, "a & b");
	ck_assert_str_eq(reply.region, "eu-west-1");
}

START_TEST(document_that_is_not_whole_has_no_root)
{
	const char *bad[] = { "", "   ", "<CompleteMultipartUploadResult><Key>k</Key>", "<a/><b/>",
			      "<!DOCTYPE a [<!ENTITY x 'y'>]><a>&x;</a>" };
	struct s3_reply reply;

	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		s3_parse_reply(TEXT(bad[i]), &reply);
		ck_assert_str_eq(reply.root, "");
	}
}

START_TEST(s3_page_gives_objects_directories_and_the_next_token)
{
	ck_assert(s3_parse_page(
		TEXT("<ListBucketResult xmlns='x'><Prefix>p</Prefix><IsTruncated>true</IsTruncated>"
		     "<Contents><Key>a+b%2Bc</Key><Size>7</Size><Owner><ID>1</ID></Owner>"
		     "<LastModified>2023-11-15T12:00:00.000Z</LastModified></Contents>"
		     "<CommonPrefixes><Prefix>d/</Prefix></CommonPrefixes>"
		     "<NextContinuationToken>t+=</NextContinuationToken><EncodingType>url</EncodingType>"
		     "</ListBucketResult>"),
		&page, &error));
	ck_assert_uint_eq(page.count, 2);
	ck_assert_str_eq(page.items[0].name, "a b+c");
	ck_assert(page.items[0].size == 7 && page.items[0].modified == NOON && !page.items[0].directory);
	ck_assert_str_eq(page.items[1].name, "d/");
	ck_assert(page.items[1].directory);
	ck_assert_str_eq(page.next, "t+=");
	page_free(&page);
}

START_TEST(last_page_of_uploads_has_no_next_whatever_its_markers)
{
	ck_assert(s3_parse_page(
		TEXT("<ListMultipartUploadsResult><NextKeyMarker>k</NextKeyMarker>"
		     "<IsTruncated>false</IsTruncated><Upload><Key>a+b</Key><UploadId>id</UploadId>"
		     "<Initiated>2023-11-15T12:00:00Z</Initiated></Upload></ListMultipartUploadsResult>"),
		&page, &error));
	ck_assert(page.count == 1 && page.items[0].modified == NOON && !page.next);
	ck_assert_str_eq(page.items[0].name, "a+b");
	ck_assert_str_eq(page.items[0].id, "id");
	page_free(&page);
}

START_TEST(what_is_no_whole_listing_never_passes_for_an_empty_one)
{
	const char *bad[] = { "",
			      "<html></html>",
			      "<ListBucketResult><Contents><Key>k</Key></Contents>",
			      "{}",
			      "[1]",
			      "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
			      "[{\"name\":" };
	bool (*const parsers[])(const void *, size_t, struct page *,
				struct error *) = { s3_parse_page, webdav_parse_index,
						    webdav_parse_multistatus };

	for (size_t i = 0; i < COUNT_OF(bad) * COUNT_OF(parsers); i++) {
		ck_assert(!parsers[i % COUNT_OF(parsers)](TEXT(bad[i / COUNT_OF(parsers)]), &page, &error));
		ck_assert_int_eq(error.kind, ERROR_CORRUPT);
		page_free(&page);
	}
}

START_TEST(json_index_survives_a_name_that_is_not_utf8)
{
	ck_assert(webdav_parse_index(
		TEXT("[{\"name\":\"\xff\",\"type\":\"directory\"},{\"name\":\"k\",\"type\":\"file\","
		     "\"mtime\":\"Wed, 15 Nov 2023 12:00:00 GMT\",\"size\":5000000000}]"),
		&page, &error));
	ck_assert(page.count == 2 && page.items[0].directory && !page.items[1].directory);
	ck_assert(page.items[1].size == 5000000000 && page.items[1].modified == NOON);
	page_free(&page);
}

START_TEST(dav_listing_is_read_under_any_namespace_prefix)
{
	ck_assert(webdav_parse_multistatus(
		TEXT("<D:multistatus xmlns:D='DAV:'><D:response><D:href>/c/</D:href><D:propstat><D:prop>"
		     "<lp1:resourcetype><D:collection/></lp1:resourcetype></D:prop></D:propstat></D:response>"
		     "<D:response><D:href>http://h/c/%40k</D:href><D:propstat><D:prop>"
		     "<D:getcontentlength>9</D:getcontentlength>"
		     "<D:getlastmodified>Wed, 15 Nov 2023 12:00:00 "
		     "GMT</D:getlastmodified></D:prop></D:propstat>"
		     "<D:propstat><D:prop><D:getcontentlength/></D:prop></D:propstat></D:response></"
		     "D:multistatus>"),
		&page, &error));
	ck_assert(page.count == 2 && page.items[0].directory && !page.items[1].directory);
	ck_assert_str_eq(page.items[1].name, "@k");
	ck_assert(page.items[1].size == 9 && page.items[1].modified == NOON);
	page_free(&page);
}

START_TEST(json_index_is_refused_if_it_is_cut_or_an_item_is_huge)
{
	const char *bad[] = { "[", "[{\"name\":\"a\",\"type\":\"file\"}",
			      "[{\"name\":\"a\",\"type\":\"file\"},]", "[0,0]", "{}" };
	struct buffer huge = { 0 };

	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		ck_assert_msg(!webdav_parse_index(TEXT(bad[i]), &page, &error), "%s", bad[i]);
		ck_assert_int_eq(error.kind, ERROR_CORRUPT);
	}
	buffer_printf(&huge, "[{\"name\":\"a\",\"type\":\"file\",\"more\":\"%0100000d\"}]", 0);
	ck_assert(!webdav_parse_index(huge.data, huge.size, &page, &error));
	ck_assert_int_eq(error.kind, ERROR_CORRUPT);
	buffer_free(&huge);
	page_free(&page);
}

UNIT_MAIN("reply", json_index_is_refused_if_it_is_cut_or_an_item_is_huge,
	  s3_error_is_read_after_keep_alive_whitespace, document_that_is_not_whole_has_no_root,
	  s3_page_gives_objects_directories_and_the_next_token,
	  last_page_of_uploads_has_no_next_whatever_its_markers,
	  what_is_no_whole_listing_never_passes_for_an_empty_one, json_index_survives_a_name_that_is_not_utf8,
	  dav_listing_is_read_under_any_namespace_prefix)
