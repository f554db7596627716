#include "cachepipe/fs/write/keep.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/siphash.h"
#include "sandbox.h"

static const struct owner caller = { 1000, 100 };
static const struct entry entry = { .name = "tree/file", .mode = 0644, .size = 5, .mtime = { 7, 8 } };

static struct old_file as_restored(void)
{
	return (struct old_file){ .status = { .st_mode = S_IFREG | entry.mode,
					      .st_nlink = 1,
					      .st_uid = caller.user,
					      .st_gid = caller.group,
					      .st_mtim = entry.mtime } };
}

START_TEST(another_mode_time_or_name_is_an_obstacle_only_on_overlayfs)
{
	struct old_file same = as_restored(), others[] = { same, same, same };

	others[0].status.st_mode |= S_IWGRP;
	others[1].status.st_mtim.tv_nsec++;
	others[2].status.st_nlink++;
	same.is_on_overlay = true;
	ck_assert(keep_may_stay(&same, &entry, caller));
	for (size_t i = 0; i < COUNT_OF(others); i++) {
		ck_assert(keep_may_stay(&others[i], &entry, caller));
		others[i].is_on_overlay = true;
		ck_assert(!keep_may_stay(&others[i], &entry, caller));
	}
}

START_TEST(a_file_with_anything_that_a_new_one_would_lack_may_not_stay)
{
	struct old_file same = as_restored(), others[] = { same, same, same, same, same, same };

	others[0].status.st_uid++;
	others[1].status.st_gid++;
	others[2].status.st_mode |= S_ISUID;
	others[3].status.st_mode |= S_ISGID;
	others[4].has_attributes = true;
	others[5].has_writers = true;
	for (size_t i = 0; i < COUNT_OF(others); i++)
		ck_assert_msg(!keep_may_stay(&others[i], &entry, caller), "file %zu stays", i);
}

/* Whether "tree/file" would be compared with an entry of this size and map. */
static bool is_compared(uint64_t size, const struct extents *map, struct old_file *old)
{
	struct target target = { .name = "tree", .path = realpath("tree", NULL), .may_keep = true };
	struct entry sized = { .name = entry.name, .size = size };
	struct keeper keeper = { 0 };

	ck_assert(keep_find(&keeper, &target, &sized, old));

	int fd = keep_open_to_compare(&keeper, &target, &sized, map, old);

	keep_close(&keeper);
	free(target.path);
	return fd >= 0 && close(fd) == 0;
}

START_TEST(only_a_file_with_the_size_and_the_holes_of_its_entry_is_compared)
{
	static const char block[64 * KIB] = { 1 };
	const uint64_t size = 4 * sizeof(block);
	struct extent first = { 0, sizeof(block) }, half = { 0, size / 2 };
	const struct extents only_first = { &first, 1, 1 }, first_half = { &half, 1, 1 }, nothing = { 0 };
	struct old_file old;

	sandbox_enter();
	sandbox_put("tree/file", "");

	int fd = open("tree/file", O_WRONLY | O_CLOEXEC);

	ck_assert(write(fd, block, sizeof(block)) == sizeof(block));
	ck_assert(is_compared(sizeof(block), NULL, &old));
	ck_assert(!is_compared(sizeof(block) + 1, NULL, &old));
	ck_assert(ftruncate(fd, (off_t)size) == 0);
	ck_assert(is_compared(size, &only_first, &old));
	ck_assert(!is_compared(size, NULL, &old));
	ck_assert(!is_compared(size, &first_half, &old));
	ck_assert(!is_compared(size, &nothing, &old));
	close(fd);
}

START_TEST(a_file_that_is_mapped_for_writing_or_has_an_attribute_gets_no_stamp)
{
	struct old_file old;

	sandbox_enter();
	sandbox_put("tree/file", "bytes");

	int fd = open("tree/file", O_RDWR | O_CLOEXEC);
	bool suits = stamp_suits_file_system(fd);
	void *mapping = mmap(NULL, entry.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	ck_assert(mapping != MAP_FAILED && close(fd) == 0);
	ck_assert(is_compared(entry.size, NULL, &old) && !old.is_fit_for_stamp &&
		  (old.has_writers || !suits));
	munmap(mapping, entry.size);
	ck_assert(is_compared(entry.size, NULL, &old) && !old.has_writers && old.is_fit_for_stamp == suits);

	bool is_set = setxattr("tree/file", "user.note", "x", 1, 0) == 0;

	ck_assert(is_compared(entry.size, NULL, &old) && old.has_attributes == is_set);
	ck_assert(old.is_fit_for_stamp == (suits && !is_set));
}

/* Gives `path` an ACL that names one user, in the kernel's little-endian layout. */
static bool set_acl(const char *path, const char *attribute, uint8_t user)
{
	const uint8_t acl[] = { 2, 0, 0, 0, /* The version, then tags with permissions and ids. */
				1, 0, 6, 0, 0,  0, 0, 0, 2, 0, 4, 0, user, 0, 0, 0, 4, 0, 4, 0,
				0, 0, 0, 0, 16, 0, 4, 0, 0, 0, 0, 0, 32,   0, 4, 0, 0, 0, 0, 0 };

	return setxattr(path, attribute, acl, sizeof(acl), 0) == 0;
}

START_TEST(an_acl_is_an_obstacle_unless_a_new_file_would_inherit_it)
{
	struct old_file old;

	sandbox_enter();
	ck_assert(mkdir("tree", 0755) == 0);

	bool has_acls = set_acl("tree", "system.posix_acl_default", 1);

	sandbox_put("tree/file", "bytes");
	ck_assert(chmod("tree/file", 0600) == 0);
	ck_assert(is_compared(entry.size, NULL, &old) && !old.has_attributes);
	ck_assert(set_acl("tree/file", "system.posix_acl_access", 2) == has_acls);
	ck_assert(is_compared(entry.size, NULL, &old) && old.has_attributes == has_acls);
}

START_TEST(a_stamp_settles_after_a_tick_or_two_seconds_if_its_time_has_no_fraction)
{
	const int64_t second = 1000000000, moment = 100 * second + 1;

	ck_assert(!stamp_is_settled(&(struct stamp){ .ctime = moment - second / 200 }, moment));
	ck_assert(stamp_is_settled(&(struct stamp){ .ctime = moment - second / 50 }, moment));
	ck_assert(!stamp_is_settled(&(struct stamp){ .ctime = 99 * second }, moment));
	ck_assert(stamp_is_settled(&(struct stamp){ .ctime = 97 * second }, moment));
	ck_assert(!stamp_is_settled(&(struct stamp){ .ctime = moment + 5 * second }, moment));
}

/* The expected values are those of `openssl mac SIPHASH`. */
START_TEST(kept_names_are_told_apart_by_the_standard_siphash)
{
	uint64_t hash[2];

	siphash((const uint8_t *)"0123456789abcdef", "node_modules/a.js", 17, hash);
	ck_assert(hash[0] == 0x1c823f741fa7391aU && hash[1] == 0x5b8e4876159ec4a2U);
}

UNIT_MAIN("keep", another_mode_time_or_name_is_an_obstacle_only_on_overlayfs,
	  a_file_with_anything_that_a_new_one_would_lack_may_not_stay,
	  only_a_file_with_the_size_and_the_holes_of_its_entry_is_compared,
	  a_file_that_is_mapped_for_writing_or_has_an_attribute_gets_no_stamp,
	  an_acl_is_an_obstacle_unless_a_new_file_would_inherit_it,
	  a_stamp_settles_after_a_tick_or_two_seconds_if_its_time_has_no_fraction,
	  kept_names_are_told_apart_by_the_standard_siphash)
