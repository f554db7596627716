#include "cachepipe/store/store.h"
#include "unit.h"

START_TEST(only_a_dash_or_a_known_scheme_is_a_location)
{
	ck_assert(store_is_location("-"));
	ck_assert(store_is_location("s3://bucket/a.tar.zst"));
	ck_assert(store_is_location("HTTPS://host/a"));
	ck_assert(store_is_location("file:///a"));
	ck_assert(store_is_location("gha://a"));
	ck_assert(!store_is_location("--"));
	ck_assert(!store_is_location("/a/b"));
	ck_assert(!store_is_location("npm-https://registry"));
	ck_assert(!store_is_location("{env:URL}"));
}
END_TEST

UNIT_MAIN("registry", only_a_dash_or_a_known_scheme_is_a_location)
