/*
 * shaper PORT DELAY_MS DOWN UP TOTAL: a slow link in front of a server on loopback.
 *
 * Each reply is held back for DELAY_MS. DOWN and UP are bytes a second for each connection, TOTAL for all
 * together; 0 is no limit. Bytes move by splice, so the link takes little CPU from what is being measured.
 * It prints its own port on a line, then a dot for each reply, and " down=BYTES " and " up=BYTES " as each
 * connection ends.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)
#define MILLISECOND (SECOND / 1000)
#define LARGEST_PIECE (256 * 1024)

/* A piece takes at most this long, and a thread that wakes this late loses no bandwidth. */
#define QUANTUM (4 * MILLISECOND)

struct pace {
	int64_t rate;
	_Atomic int64_t free_at;
};

struct connection {
	int client, server;
	atomic_bool asked; /* Whether the client spoke last. */
};

static int64_t server_port, delay, down_rate, up_rate;
static struct pace whole_link;

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static void sleep_until(int64_t moment)
{
	struct timespec time = { moment / SECOND, moment % SECOND };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

/* Books the link for `size` bytes, and waits until they would have crossed it. */
static void carry(struct pace *pace, int64_t size)
{
	if (!pace->rate)
		return;

	int64_t earliest = now() - QUANTUM;
	int64_t free_at = pace->free_at;
	int64_t done;

	do
		done = (free_at > earliest ? free_at : earliest) + size * SECOND / pace->rate;
	while (!atomic_compare_exchange_weak(&pace->free_at, &free_at, done));
	sleep_until(done);
}

static int64_t fit_piece(int64_t piece, const struct pace *pace)
{
	int64_t most = pace->rate * QUANTUM / SECOND + 1;

	return pace->rate && most < piece ? most : piece;
}

static bool drain(int pipe, int sink, ssize_t size)
{
	while (size > 0) {
		ssize_t moved = splice(pipe, NULL, sink, NULL, (size_t)size, SPLICE_F_MOVE);

		if (moved <= 0)
			return false;
		size -= moved;
	}
	return true;
}

static void pump(struct connection *connection, bool down)
{
	int source = down ? connection->server : connection->client;
	int sink = down ? connection->client : connection->server;
	struct pace own = { .rate = down ? down_rate : up_rate };
	size_t piece = (size_t)fit_piece(fit_piece(LARGEST_PIECE, &own), &whole_link);
	int ends[2];
	ssize_t size, carried = 0;

	if (pipe(ends) < 0)
		err(1, "pipe");
	fcntl(ends[0], F_SETPIPE_SZ, LARGEST_PIECE);
	while ((size = splice(source, NULL, ends[1], NULL, piece, SPLICE_F_MOVE)) > 0) {
		if (!down) {
			connection->asked = true;
		} else if (atomic_exchange(&connection->asked, false)) {
			putchar('.');
			sleep_until(now() + delay);
		}
		carry(&own, size);
		carry(&whole_link, size);
		if (!drain(ends[0], sink, size))
			break;
		carried += size;
	}
	printf(" %s=%zd ", down ? "down" : "up", carried);
	shutdown(sink, SHUT_WR);
	close(ends[0]);
	close(ends[1]);
}

static void *pump_up(void *connection)
{
	pump(connection, false);
	return NULL;
}

static struct sockaddr_in loopback(int64_t port)
{
	return (struct sockaddr_in){ AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static int new_socket(void)
{
	int descriptor = socket(AF_INET, SOCK_STREAM, 0);

	if (descriptor < 0 || setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		err(1, "socket");
	return descriptor;
}

static void *serve(void *argument)
{
	struct connection *connection = argument;
	struct sockaddr_in address = loopback(server_port);
	pthread_t up;

	connection->server = new_socket();
	if (connect(connection->server, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "connect");
	if (pthread_create(&up, NULL, pump_up, connection))
		errx(1, "cannot start a thread");
	pump(connection, true);
	shutdown(connection->client, SHUT_RD);
	pthread_join(up, NULL);
	close(connection->client);
	close(connection->server);
	free(connection);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "usage: shaper PORT DELAY_MS DOWN UP TOTAL");
	server_port = strtoll(argv[1], NULL, 10);
	delay = strtoll(argv[2], NULL, 10) * MILLISECOND;
	down_rate = strtoll(argv[3], NULL, 10);
	up_rate = strtoll(argv[4], NULL, 10);
	whole_link.rate = strtoll(argv[5], NULL, 10);

	int listener = new_socket();
	struct sockaddr_in address = loopback(0);
	socklen_t size = sizeof(address);

	if (bind(listener, (struct sockaddr *)&address, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &size) < 0)
		err(1, "listen");
	signal(SIGPIPE, SIG_IGN);
	setvbuf(stdout, NULL, _IONBF, 0);
	printf("%d\n", ntohs(address.sin_port));

	for (;;) {
		struct connection *connection = calloc(1, sizeof(*connection));
		pthread_t thread;

		if (!connection)
			err(1, "calloc");
		connection->client = accept(listener, NULL, NULL);
		if (connection->client < 0 || pthread_create(&thread, NULL, serve, connection))
			err(1, "accept");
		pthread_detach(thread);
	}
}
