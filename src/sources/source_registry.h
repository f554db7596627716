/*
 * A checkout's registry: a directory with a file for each cache that has shared its sources. It lies in .git,
 * or without one beside the sources, since the steps of a job may have nothing else in common. Files are
 * replaced whole, so reading needs no lock.
 */
#pragma once

#include "sources/site.h"

struct source_registry {
	/* Of the checkout. Paths within it are kept relative, since it may be mounted elsewhere. */
	char *top;
	char *path; /* Of the registry. */
	int lock;   /* -1 unless it is locked. */
};

/* Finds where the registry of a root belongs, and creates nothing. Close it whatever the result. */
bool source_registry_locate(struct source_registry *registry, const struct site *site, const char *root,
			    struct error *error);
void source_registry_close(struct source_registry *registry);

/* Creates it if need be, and waits for its lock. Writing needs that. */
bool source_registry_lock(struct source_registry *registry, struct cancel *cancel, struct error *error);

/* The names of its files that end in `suffix`. A registry that does not exist has none. */
bool source_registry_list(const struct source_registry *registry, const char *suffix, struct strings *names,
			  struct error *error);

/* False, with `errno` set, if the file cannot be read. */
bool source_registry_read(const struct source_registry *registry, const char *name, struct buffer *content);

bool source_registry_write(const struct source_registry *registry, const char *name,
			   const struct buffer *content, struct error *error);
void source_registry_remove(const struct source_registry *registry, const char *name);
