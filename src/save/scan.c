/*
 * The workers do the walk themselves whenever no batch is ready. One at a time lists a *group* of names, any
 * number examine their groups at once, and the groups are cut into batches in the order of the tree.
 */
#include "save/scan.h"

#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/fs/read/walk.h"
#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"
#include "save/secrets/matcher.h"

#define GROUP_NODES 128
#define GROUPS_A_WORKER 2

/* How often a small file is read before it counts as never settling. */
#define READ_ATTEMPTS 5

/* A worker asks whether it has had to wait for the disk after this many files. */
#define COLD_CHECK_INTERVAL 16

struct group {
	struct node nodes[GROUP_NODES];
	size_t count, used;
	bool is_examined;
};

struct scan {
	struct saving *saving;
	struct cancel *cancel;
	struct saved_paths saved_paths; /* The save's, with this scan's cancellation and warnings. */
	scan_work *work;
	void *context;

	struct pool *early_walkers; /* They walk ahead of the batches, */
	atomic_bool is_running;     /* until this is set. */

	struct reorder *order;
	struct batch *slots;
	size_t window;
	uint64_t taken; /* The number of batches that the consumer has released. */

	struct walk *walk; /* Belongs to whoever set `is_listing`. */
	struct group *groups;
	size_t group_count;

	struct gate
		gate; /* Guards all below, and the groups but for one that is listed and not yet examined. */
	bool is_listing, is_walked, is_over;
	uint64_t groups_listed, groups_cut;
	struct batcher batcher;
};

/* From names to batches */

static bool list_group(struct walk *walk, struct group *group, struct error *error)
{
	for (group->count = group->used = 0; group->count < GROUP_NODES; group->count++) {
		if (!walk_next(walk, &group->nodes[group->count], error))
			return false;
		if (!group->nodes[group->count].entry.name)
			break;
	}
	return true;
}

static bool examine_group(struct file_reader *reader, struct group *group, struct error *error)
{
	for (size_t i = 0; i < group->count; i++)
		if (!group->nodes[i].examined &&
		    !read_examine(reader, &group->nodes[i], FRAME_EXTENT_LIMIT, error))
			return false;
	return true;
}

/* Entered and left with the lock held. A failure leaves the group unfinished, so that nobody gets past it. */
static bool add_group(struct scan *scan, struct file_reader *reader, struct error *error)
{
	struct group *group = &scan->groups[scan->groups_listed++ % scan->group_count];

	scan->is_listing = true;
	gate_unlock(&scan->gate);

	bool ok = list_group(scan->walk, group, error);

	gate_lock(&scan->gate);
	if (!ok)
		return false;
	scan->is_listing = false;
	scan->is_walked = group->count < GROUP_NODES;
	gate_broadcast(&scan->gate);
	gate_unlock(&scan->gate);

	ok = examine_group(reader, group, error);

	gate_lock(&scan->gate);
	group->is_examined = ok;
	gate_broadcast(&scan->gate);
	return ok;
}

/*
 * Offers the batcher what has been examined, until a batch is complete. CUT_TAKEN means that it needs more.
 */
static enum cut cut_groups(struct scan *scan, struct error *error)
{
	while (scan->groups_cut < scan->groups_listed) {
		struct group *group = &scan->groups[scan->groups_cut % scan->group_count];

		if (!group->is_examined)
			break;
		while (group->used < group->count) {
			enum cut cut = batcher_offer(&scan->batcher, &group->nodes[group->used], error);

			if (cut == CUT_FAILED) {
				group->is_examined = false;
				return cut;
			}
			group->used += cut != CUT_BEFORE;
			if (cut != CUT_TAKEN)
				return cut;
		}
		group->is_examined = false;
		scan->groups_cut++;
		gate_broadcast(&scan->gate);
	}
	return CUT_TAKEN;
}

static bool can_list(const struct scan *scan)
{
	return !scan->is_listing && !scan->is_walked &&
	       scan->groups_listed - scan->groups_cut < scan->group_count;
}

/* With the lock held, works or waits until the batcher has a complete batch, or all that is left. */
static bool complete_batch(struct scan *scan, struct file_reader *reader, struct error *error)
{
	for (;;) {
		enum cut cut = cut_groups(scan, error);

		if (cut != CUT_TAKEN)
			return cut != CUT_FAILED;
		if (scan->is_walked && scan->groups_cut == scan->groups_listed)
			return true;
		if (!cancel_check(scan->cancel, error))
			return false;
		if (!can_list(scan))
			gate_wait(&scan->gate);
		else if (!add_group(scan, reader, error))
			return false;
	}
}

bool scan_next(struct scan_worker *worker)
{
	struct scan *scan = worker->scan;
	struct error error;

	worker->batch = &worker->own_batch;
	gate_lock(&scan->gate);

	bool ok = cancel_check(scan->cancel, &error) && complete_batch(scan, &worker->reader, &error);
	bool has_batch = ok && !scan->is_over;

	if (has_batch) {
		worker->number = batcher_take(&scan->batcher, worker->batch);
		worker->slot = worker->number % scan->window;
		scan->is_over = worker->batch->nodes.count == 0;
		if (scan->is_over)
			worker->batch->kind = FRAME_END;
	}
	gate_unlock(&scan->gate);
	if (!ok)
		cancel_raise(scan->cancel, &error);
	return has_batch;
}

static bool walk_ahead(void *context, struct ledger *ledger, struct error *error)
{
	struct scan *scan = context;
	struct file_reader reader = { .saved_paths = &scan->saved_paths };
	bool ok = true;

	gate_lock(&scan->gate);
	while (ok && !scan->is_running && (scan->is_listing || can_list(scan))) {
		ok = cancel_check(scan->cancel, error);
		if (ok && scan->is_listing)
			gate_wait(&scan->gate);
		else if (ok)
			ok = add_group(scan, &reader, error);
	}
	gate_unlock(&scan->gate);
	read_close(&reader);
	ledger_tap(ledger, STAGE_FILES);
	return ok;
}

/* Reading a batch from a tree that may be changing */

/* A secret may begin in one piece of a file and end in the next, so the bytes around the cut are read too. */
static enum read_result search_across_cut(struct scan_worker *worker, const struct node *node, uint64_t cut,
					  struct error *error)
{
	const struct secret_check *check = worker->scan->saving->secrets;
	uint64_t before = least(cut, secret_check_overlap(check));
	uint64_t after = least(node->entry.size - cut, secret_check_overlap(check));
	const struct extent around = { cut - before, before + after };
	uint8_t data[2 * MATCHER_LONGEST];
	enum read_result result = read_file(&worker->reader, node, &around, 1, data, error);

	if (result == READ_DONE)
		worker->secret = secret_check_search(check, data, around.size);
	return result;
}

enum read_result scan_read_file(struct scan_worker *worker, const struct node *node,
				const struct extent *extents, size_t count, uint8_t *data,
				struct error *error)
{
	const struct secret_check *check = worker->scan->saving->secrets;
	enum read_result result = read_file(&worker->reader, node, extents, count, data, error);
	size_t size = 0;

	if (result != READ_DONE || !check || count == 0)
		return result;
	for (size_t i = 0; i < count; i++)
		size += extents[i].size;

	uint64_t end = extents[count - 1].offset + extents[count - 1].size;

	worker->secret = secret_check_search(check, data, size);
	if (!worker->secret && end < node->entry.size)
		result = search_across_cut(worker, node, end, error);
	return worker->secret ? READ_REFUSED : result;
}

struct node_taker {
	struct scan_worker *worker;
	scan_take_node *take;
	void *context;
};

/* Has the node taken unless it holds a secret, which is then dealt with. */
static enum read_result offer_node(const struct node_taker *taker, struct node *node, struct error *error)
{
	struct scan_worker *worker = taker->worker;
	struct secret_check *check = worker->scan->saving->secrets;
	const struct entry *entry = &node->entry;

	worker->secret = check ? secret_check_search(check, entry->name, strlen(entry->name)) : NULL;
	if (check && !worker->secret && entry->kind == ENTRY_SYMLINK)
		worker->secret = secret_check_search(check, entry->link, strlen(entry->link));

	enum read_result result = worker->secret ? READ_REFUSED : taker->take(taker->context, node, error);

	if (result != READ_REFUSED)
		return result;
	node->gone = secret_check_withhold(check, node, worker->batch->kind == FRAME_ENTRIES, worker->secret);
	return READ_DONE;
}

static bool read_entry(const struct node_taker *taker, struct node *node, struct error *error)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		enum read_result result = offer_node(taker, node, error);
		bool was_shared = node->shared;

		if (result != READ_CHANGED)
			return result == READ_DONE;
		if (!read_examine(&taker->worker->reader, node, FRAME_EXTENT_LIMIT, error))
			return false;

		/*
		 * A file can take a new size in its place, but not holes, and its hard links count on its old
		 * bytes.
		 */
		if (was_shared || (!node->gone && node->map))
			return read_fail_changed(node, ERROR_CHANGED, error);
		if (node->gone)
			return true;
	}
	return read_fail_changed(node, ERROR_FAILED, error);
}

/* Once the page cache proves cold, the disk is asked for all the remaining files at once. */
static bool read_entries(const struct node_taker *taker, struct batch *batch, struct error *error)
{
	long blocks = read_disk_blocks();
	bool is_cold = false;

	for (size_t i = 0; i < batch->nodes.count; i++) {
		if (!is_cold && i % COLD_CHECK_INTERVAL == COLD_CHECK_INTERVAL - 1) {
			is_cold = read_disk_blocks() != blocks;
			for (size_t ahead = i; is_cold && ahead < batch->nodes.count; ahead++)
				read_ahead(&taker->worker->reader, &batch->nodes.items[ahead]);
		}
		if (!cancel_check(taker->worker->scan->cancel, error) ||
		    !read_entry(taker, &batch->nodes.items[i], error))
			return false;
	}
	return true;
}

/* Other pieces of the file may be on their way already, so this one cannot be read again or left out. */
static bool read_piece(const struct node_taker *taker, struct node *node, struct error *error)
{
	enum read_result result = offer_node(taker, node, error);

	if (result != READ_CHANGED)
		return result == READ_DONE;
	if (!read_examine(&taker->worker->reader, node, FRAME_EXTENT_LIMIT, error))
		return false;
	return read_fail_changed(node, node->gone ? ERROR_CHANGED : ERROR_FAILED, error);
}

bool scan_read_batch(struct scan_worker *worker, scan_take_node *take, void *context, struct error *error)
{
	const struct node_taker taker = { worker, take, context };
	struct batch *batch = worker->batch;

	if (batch->kind == FRAME_FIRST_PIECE || batch->kind == FRAME_NEXT_PIECE)
		return read_piece(&taker, &batch->nodes.items[0], error);
	return read_entries(&taker, batch, error);
}

/* Putting the batches back in order */

bool scan_reserve(struct scan_worker *worker)
{
	struct batch *slot = &worker->scan->slots[worker->slot];

	ledger_tap(worker->ledger, STAGE_FILES);
	if (!reorder_reserve(worker->scan->order, worker->number, worker->ledger))
		return false;

	const struct batch spent = *slot;

	*slot = worker->own_batch;
	worker->own_batch = spent;
	worker->batch = slot;
	return true;
}

void scan_fill(struct scan_worker *worker)
{
	reorder_fill(worker->scan->order, worker->number, worker->ledger);
	batcher_clear_batch(&worker->own_batch);
}

bool scan_is_abandoned(const struct scan *scan)
{
	return secret_check_has_abandoned(scan->saving->secrets);
}

/* Takes the consumer's place once a secret has been found. The scan fails when it has read all the tree. */
static void discard_batch(struct scan *scan, const struct batch *batch, const struct ledger *ledger)
{
	struct error error;

	for (size_t i = 0; i < batch->nodes.count; i++)
		if (batch->nodes.items[i].entry.kind == ENTRY_HARDLINK)
			secret_check_follow_link(scan->saving->secrets, &batch->nodes.items[i]);
	if (batch->kind == FRAME_END) {
		secret_check_fail(&error);
		cancel_raise(scan->cancel, &error);
	}
	scan_release(scan, ledger);
}

struct batch *scan_take(struct scan *scan, size_t *slot, struct ledger *ledger)
{
	while (reorder_take(scan->order, ledger)) {
		*slot = scan->taken % scan->window;
		if (!scan_is_abandoned(scan))
			return &scan->slots[*slot];
		discard_batch(scan, &scan->slots[*slot], ledger);
	}
	return NULL;
}

struct batch *scan_claim(struct scan *scan, size_t *slot, struct ledger *ledger)
{
	for (uint64_t number; reorder_claim(scan->order, &number);) {
		*slot = number % scan->window;
		if (!scan_is_abandoned(scan))
			return &scan->slots[*slot];
		discard_batch(scan, &scan->slots[*slot], ledger);
	}
	return NULL;
}

void scan_release(struct scan *scan, const struct ledger *ledger)
{
	scan->taken++;
	reorder_release(scan->order, ledger);
}

void scan_put_back(struct scan *scan)
{
	reorder_put_back(scan->order);
}

/* The life of a scan */

struct scan *scan_open(struct saving *saving, const struct scan_plan *plan)
{
	struct scan *scan = memory_new(1, sizeof(*scan));
	unsigned workers = saving->budget.workers;

	scan->saving = saving;
	scan->cancel = plan->cancel;
	scan->saved_paths = saving->saved_paths;
	scan->saved_paths.cancel = plan->cancel;
	scan->saved_paths.warnings = plan->is_quiet ? NULL : saving->job->agent->warnings;
	scan->batcher.rules = plan->rules;
	scan->window = plan->window;
	scan->slots = memory_new(plan->window, sizeof(*scan->slots));
	gate_init(&scan->gate, plan->cancel);
	scan->group_count = (size_t)GROUPS_A_WORKER * workers + 2 + plan->names_ahead / GROUP_NODES;
	scan->groups = memory_new(scan->group_count, sizeof(*scan->groups));
	scan->order = reorder_new(plan->window, plan->cancel);
	scan->walk = walk_new(&scan->saved_paths);
	if (plan->names_ahead > 0)
		scan->early_walkers =
			pool_start(workers, 1, walk_ahead, scan, plan->cancel, &saving->report->ledger);
	return scan;
}

static bool stop_walking_ahead(struct scan *scan, struct error *error)
{
	struct pool *walkers = scan->early_walkers;

	scan->is_running = true;
	scan->early_walkers = NULL;
	return !walkers || pool_finish(walkers, scan->cancel, &scan->saving->report->ledger, error);
}

static bool run_worker(void *context, struct ledger *ledger, struct error *error)
{
	struct scan *scan = context;
	struct scan_worker worker = { .ledger = ledger,
				      .scan = scan,
				      .reader.saved_paths = &scan->saved_paths };
	bool ok = scan->work(scan->context, &worker, error);

	batcher_free_batch(&worker.own_batch);
	read_close(&worker.reader);
	return ok;
}

bool scan_run(struct scan *scan, scan_work *work, scan_consume *consume, void *context, struct error *error)
{
	struct ledger *ledger = &scan->saving->report->ledger;

	if (!stop_walking_ahead(scan, error))
		return false;
	scan->work = work;
	scan->context = context;

	struct pool *pool =
		pool_start(scan->saving->budget.workers, 1, run_worker, scan, scan->cancel, ledger);

	if (!consume(context, error))
		cancel_raise(scan->cancel, error);
	return pool_finish(pool, scan->cancel, ledger, error);
}

void scan_close(struct scan *scan)
{
	struct error ignored;

	if (!scan)
		return;
	stop_walking_ahead(scan, &ignored);
	for (size_t i = 0; scan->groups && i < scan->group_count; i++)
		for (size_t j = 0; j < scan->groups[i].count; j++)
			read_free_node(&scan->groups[i].nodes[j]);
	for (size_t i = 0; i < scan->window; i++)
		batcher_free_batch(&scan->slots[i]);
	free(scan->groups);
	free(scan->slots);
	batcher_free(&scan->batcher);
	walk_free(scan->walk);
	reorder_free(scan->order);
	gate_destroy(&scan->gate);
	free(scan);
}

bool scan_bound_size(const struct saved_paths *saved_paths, uint64_t *bound, struct error *error)
{
	struct saved_paths quiet = *saved_paths;
	struct file_reader reader = { .saved_paths = &quiet };
	struct walk *walk = walk_new(&quiet);
	bool ok = true;
	uint64_t total = 0;
	struct node node;

	quiet.warnings = NULL;
	quiet.watch = NULL;
	while (ok) {
		ok = cancel_check(saved_paths->cancel, error) && walk_next(walk, &node, error);
		if (!ok || !node.entry.name)
			break;
		ok = node.examined || read_examine(&reader, &node, FRAME_EXTENT_LIMIT, error);
		total += batcher_weigh(&node);
		read_free_node(&node);
	}
	read_close(&reader);
	walk_free(walk);

	/* The margin is for what zstd adds to data that it cannot shrink, the descriptors and the index. */
	*bound = total + total / 16 + MIB;
	return ok;
}
