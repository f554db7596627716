#include "store/s3/auth/endpoint.h"

#include <string.h>

/* Where the global endpoint of STS lies. */
#define GLOBAL_REGION "us-east-1"

struct partition {
	const char *region_prefix;
	const char *domain;
	const char *dual_stack_domain;
};

static const struct partition partitions[] = {
	{ "cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn" },
	{ "eusc-", "amazonaws.eu", "api.amazonwebservices.eu" },
	{ "us-iso-", "c2s.ic.gov", "api.aws.ic.gov" },
	{ "us-isob-", "sc2s.sgov.gov", "api.aws.scloud" },
	{ "eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk" },
	{ "us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov" },
	{ "", "amazonaws.com", "api.aws" },
};

static const struct partition *partition_of(const char *region)
{
	const struct partition *partition = partitions;

	while (!text_starts_with(region, partition->region_prefix))
		partition++;
	return partition;
}

/* S3 is older than the dual-stack domains, and has a label in their place. */
void endpoint_append_s3(struct buffer *url, const char *region, struct endpoint_variant variant)
{
	buffer_printf(url, "s3%s%s.%s.%s", variant.fips ? "-fips" : "",
		      variant.dual_stack ? ".dualstack" : "", region, partition_of(region)->domain);
}

/* A region such as "auto" names no host; nor may a region steer a token elsewhere. */
static bool is_aws_region(const char *region)
{
	return region && strchr(region, '-') &&
	       region[strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-")] == '\0';
}

const char *endpoint_sts_region(const char *region)
{
	return is_aws_region(region) ? region : GLOBAL_REGION;
}

void endpoint_append_sts(struct buffer *url, const char *region, struct endpoint_variant variant)
{
	if (!is_aws_region(region) && !variant.fips && !variant.dual_stack) {
		buffer_printf(url, "sts.amazonaws.com");
		return;
	}
	region = endpoint_sts_region(region);

	const struct partition *partition = partition_of(region);
	bool is_fips_anyway = text_starts_with(region, "us-gov-") && !variant.dual_stack;

	buffer_printf(url, "sts%s.%s.%s", variant.fips && !is_fips_anyway ? "-fips" : "", region,
		      variant.dual_stack ? partition->dual_stack_domain : partition->domain);
}
