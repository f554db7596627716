/*
 * A checkout's register: a directory with a file for each cache that has shared its sources. It lies in .git,
 * or without one beside the sources, since the steps of a job may have nothing else in common. Files are
 * replaced whole, so reading needs no lock.
 */
#pragma once

#include "sources/site.h"

struct sources_register {
	char *top;  /* Of the checkout. Paths within it are kept relative, since it may be mounted elsewhere.
		     */
	char *path; /* Of the register. */
	int lock;   /* -1 unless it is locked. */
};

/* Finds where the register of a root belongs, and creates nothing. Close it whatever the result. */
bool register_locate(struct sources_register *book, const struct site *site, const char *root,
		     struct error *error);
void register_close(struct sources_register *book);

/* Creates it if need be, and waits for its lock. Writing needs that. */
bool register_lock(struct sources_register *book, struct cancel *cancel, struct error *error);

/* The names of its files that end in `suffix`. A register that does not exist has none. */
bool register_list(const struct sources_register *book, const char *suffix, struct strings *names,
		   struct error *error);

/* False, with `errno` set, if the file cannot be read. */
bool register_read(const struct sources_register *book, const char *name, struct buffer *content);

bool register_write(const struct sources_register *book, const char *name, const struct buffer *content,
		    struct error *error);
void register_remove(const struct sources_register *book, const char *name);
