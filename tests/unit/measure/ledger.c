/* Scripted schedules on an injected clock, whose ledgers are known exactly. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/pipeline/channel.h"
#include "cachepipe/pipeline/pool.h"
#include "cachepipe/pipeline/reorder.h"

#include "scripted_clock.h"
#include "unit.h"

static _Atomic int64_t now;

static int64_t scripted(void)
{
	return now;
}

static struct ledger start(void)
{
	struct ledger ledger;

	now = 0;
	clock_inject(scripted);
	ledger_start(&ledger);
	return ledger;
}

static void work_until(struct ledger *ledger, enum stage stage, int64_t moment)
{
	now = moment;
	ledger_tap(ledger, stage);
}

#define assert_ledger(ledger, files, codec, network)                                                         \
	do {                                                                                                 \
		ck_assert_int_eq((ledger).spent[STAGE_FILES], files);                                        \
		ck_assert_int_eq((ledger).spent[STAGE_CODEC], codec);                                        \
		ck_assert_int_eq((ledger).spent[STAGE_NETWORK], network);                                    \
		ck_assert_int_eq(ledger_elapsed(&(ledger)), (ledger).until);                                 \
	} while (0)

START_TEST(in_a_serial_pipeline_compression_is_the_difference_of_two_taps)
{
	struct ledger ledger = start();
	int64_t behind_files = 0, behind_codec = 0;

	for (int64_t chunk = 1; chunk <= 4; chunk++) {
		int64_t asked = now;

		work_until(&ledger, STAGE_FILES, now + 3 * chunk);
		behind_files += now - asked;
		work_until(&ledger, STAGE_CODEC, now + 5);
		behind_codec += now - asked;
		work_until(&ledger, STAGE_NETWORK, now + 2);
	}
	assert_ledger(ledger, behind_files, behind_codec - behind_files, now - behind_codec);
	assert_ledger(ledger, 30, 20, 8);
}

START_TEST(a_wake_up_is_charged_to_what_was_waited_for)
{
	struct ledger maker = start(), waiter = maker;

	work_until(&waiter, STAGE_NETWORK, 1);
	work_until(&maker, STAGE_FILES, 4);
	work_until(&maker, STAGE_CODEC, 10);
	now = 11;
	ledger_adopt(&waiter, &maker);
	assert_ledger(waiter, 4, 7, 0);
}

/* Frames of 3 of files and 1 of zstd go through one slot to a link that needs `link` for each. */
static struct ledger run_frames(int64_t link)
{
	struct ledger worker = start(), sender = worker;

	for (int frame = 0; frame < 100; frame++) {
		work_until(&worker, STAGE_FILES, worker.until + 3);
		if (sender.until > worker.until) {
			now = sender.until;
			ledger_adopt(&worker, &sender);
		}
		work_until(&worker, STAGE_CODEC, worker.until + 1);
		ledger_adopt(&sender, &worker);
		work_until(&sender, STAGE_NETWORK, sender.until + link);
	}
	return sender;
}

START_TEST(busy_workers_behind_a_slower_link_blame_the_link)
{
	struct ledger ledger = run_frames(4);

	assert_ledger(ledger, 3, 100, 400);
}

START_TEST(a_link_that_keeps_up_is_blamed_only_for_the_last_frame)
{
	struct ledger ledger = run_frames(2);

	assert_ledger(ledger, 300, 100, 2);
}

/* The same rules, kept by the real queues between real threads. */
struct scene {
	struct cancel cancel;
	struct channel *channel;
	struct reorder *reorder;
	struct ledger ledger;
	bool (*wait)(struct scene *scene);
	_Atomic pid_t id;
	bool ok;
	struct thread thread;
};

static void act(void *context)
{
	struct scene *scene = context;

	scene->id = gettid();
	scene->ok = scene->wait(scene);
}

static bool is_asleep(pid_t id)
{
	char path[64], state = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", id);

	FILE *file = fopen(path, "re");

	ck_assert_ptr_nonnull(file);
	ck_assert_int_eq(fscanf(file, "%*s %*s %c", &state), 1);
	fclose(file);
	return state == 'S';
}

static void set_scene(struct scene *scene)
{

	*scene = (struct scene){ .ledger = start() };
	cancel_init(&scene->cancel, NULL);
	scene->channel = channel_new(1, &scene->cancel);
	scene->reorder = reorder_new(1, &scene->cancel);
}

static void begin_waiting(struct scene *scene, bool (*wait)(struct scene *))
{
	struct error error;

	scene->wait = wait;
	scene->id = 0;
	ck_assert(thread_start(&scene->thread, "worker", 1, act, scene, &error));
	while (scene->id == 0 || !is_asleep(scene->id))
		sched_yield();
}

static void clear_scene(struct scene *scene)
{
	channel_free(scene->channel);
	reorder_free(scene->reorder);
	cancel_destroy(&scene->cancel);
}

static bool take_item(struct scene *scene)
{
	return channel_take(scene->channel, &scene->ledger);
}

static bool reserve_second(struct scene *scene)
{
	return reorder_reserve(scene->reorder, 1, &scene->ledger);
}

static bool take_result(struct scene *scene)
{
	return reorder_take(scene->reorder, &scene->ledger);
}

START_TEST(one_who_waited_on_a_channel_adopts_and_one_who_did_not_keeps_their_own)
{
	struct scene scene;

	set_scene(&scene);

	struct ledger maker = scene.ledger;

	begin_waiting(&scene, take_item);
	work_until(&maker, STAGE_NETWORK, 7);
	channel_put(scene.channel, &scene, &maker);
	thread_join(&scene.thread);
	assert_ledger(scene.ledger, 0, 0, 7);

	work_until(&maker, STAGE_NETWORK, 9);
	channel_put(scene.channel, &scene, &maker);
	work_until(&scene.ledger, STAGE_FILES, 50);
	ck_assert(take_item(&scene));
	assert_ledger(scene.ledger, 43, 0, 7);
	clear_scene(&scene);
}

START_TEST(a_slow_consumer_never_inflates_its_producer)
{
	struct scene scene;

	set_scene(&scene);

	struct ledger consumer = scene.ledger;

	work_until(&scene.ledger, STAGE_CODEC, 2);
	reorder_fill(scene.reorder, 0, &scene.ledger);
	work_until(&consumer, STAGE_NETWORK, 3);
	ck_assert(reorder_take(scene.reorder, &consumer));
	begin_waiting(&scene, reserve_second);
	work_until(&consumer, STAGE_NETWORK, 90);
	reorder_release(scene.reorder, &consumer);
	thread_join(&scene.thread);
	ck_assert(scene.ok);
	assert_ledger(scene.ledger, 0, 0, 90);
	clear_scene(&scene);
}

START_TEST(a_consumer_that_waited_for_a_result_adopts_its_makers_ledger)
{
	struct scene scene;

	set_scene(&scene);

	struct ledger maker = scene.ledger;

	begin_waiting(&scene, take_result);
	work_until(&maker, STAGE_FILES, 5);
	work_until(&maker, STAGE_CODEC, 8);
	reorder_fill(scene.reorder, 0, &maker);
	thread_join(&scene.thread);
	assert_ledger(scene.ledger, 5, 3, 0);
	clear_scene(&scene);
}

START_TEST(cancellation_wakes_every_kind_of_waiter)
{
	bool (*const waits[])(struct scene *) = { take_item, reserve_second, take_result };

	for (size_t i = 0; i < sizeof(waits) / sizeof(waits[0]); i++) {
		struct scene scene;

		set_scene(&scene);
		begin_waiting(&scene, waits[i]);
		cancel_raise(&scene.cancel, &(struct error){ .kind = ERROR_FAILED });
		thread_join(&scene.thread);
		ck_assert(!scene.ok);
		clear_scene(&scene);
	}
}

static bool finish_in_turn(void *context, struct ledger *ledger, struct error *error)
{
	atomic_bool *first_done = context;
	bool is_first = strcmp(thread_name(), "worker 2") == 0;

	(void)error;
	while (!is_first && !*first_done)
		sched_yield();
	work_until(ledger, is_first ? STAGE_CODEC : STAGE_FILES, is_first ? 4 : 9);
	*first_done = true;
	return true;
}

START_TEST(the_main_thread_adopts_the_last_finisher)
{
	struct ledger ledger = start();
	struct cancel cancel;
	struct error error;
	atomic_bool first_done = false;

	cancel_init(&cancel, NULL);
	ck_assert(pool_finish(pool_start(2, 1, finish_in_turn, &first_done, &cancel, &ledger), &cancel,
			      &ledger, &error));
	assert_ledger(ledger, 9, 0, 0);
	cancel_destroy(&cancel);
}

UNIT_MAIN("ledger", in_a_serial_pipeline_compression_is_the_difference_of_two_taps,
	  a_wake_up_is_charged_to_what_was_waited_for, busy_workers_behind_a_slower_link_blame_the_link,
	  a_link_that_keeps_up_is_blamed_only_for_the_last_frame,
	  one_who_waited_on_a_channel_adopts_and_one_who_did_not_keeps_their_own,
	  a_slow_consumer_never_inflates_its_producer,
	  a_consumer_that_waited_for_a_result_adopts_its_makers_ledger,
	  cancellation_wakes_every_kind_of_waiter, the_main_thread_adopts_the_last_finisher)
