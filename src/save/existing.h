/*
 * The judgement of what stands under a save's key, which is made once, before the save.
 *
 * A useless cache must not keep its key for ever. A cache is useless if it is damaged, short of a pack or
 * untrusted, or if it holds no file and the tree does. The end of the object, which comes in the same round
 * trip as the news that the key is taken, usually shows that it is none of these. Otherwise the cache is
 * inspected, or verified in full.
 */
#pragma once

#include "cachepipe/job/report.h"
#include "cachepipe/job/scope.h"
#include "cachepipe/save/save.h"

enum existing {
	EXISTING_NONE,    /* The key is free. */
	EXISTING_STANDS,  /* The key holds a cache, which only an update may replace. */
	EXISTING_YIELDS,  /* Whatever the key holds is to be replaced. */
	EXISTING_UNKNOWN, /* The store failed, and `error` says how. */
};

enum existing existing_judge(const struct job *job, const struct save_request *request,
			     const struct scope *scope, struct ledger *ledger, struct error *error);
