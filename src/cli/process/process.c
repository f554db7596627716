#include "cli/process/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/os/process.h"

/* With SIGCHLD ignored, the kernel would discard a child's status. */
static struct {
	int number;
	struct sigaction ours, original;
} actions[] = {
	{ .number = SIGPIPE, .ours.sa_handler = SIG_IGN },
	{ .number = SIGXFSZ, .ours.sa_handler = SIG_IGN },
	{ .number = SIGCHLD, .ours.sa_handler = SIG_DFL },
};

static struct rlimit original_descriptors;
static bool descriptors_raised;
static sigset_t original_mask, ending, relayed;

/* Otherwise a file of ours would get the number, and the log with it. Using the stand-in still fails. */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC) < 0)
			return;
}

void process_init(void)
{
	fill_standard_descriptors();
	os_share_heap_if_limited();
	if (getrlimit(RLIMIT_NOFILE, &original_descriptors) == 0) {
		struct rlimit most = { original_descriptors.rlim_max, original_descriptors.rlim_max };

		descriptors_raised = setrlimit(RLIMIT_NOFILE, &most) == 0;
	}
	for (size_t i = 0; i < COUNT_OF(actions); i++)
		sigaction(actions[i].number, &actions[i].ours, &actions[i].original);
	pthread_sigmask(SIG_BLOCK, NULL, &original_mask);
	sigemptyset(&ending);
}

static void add_unless_ignored(sigset_t *set, int number)
{
	struct sigaction action;

	if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
		sigaddset(set, number);
}

void process_hold_signals(bool relaying)
{
	static const int others[] = { SIGUSR1, SIGUSR2, SIGCHLD };

	add_unless_ignored(&ending, SIGINT);
	add_unless_ignored(&ending, SIGTERM);
	add_unless_ignored(&ending, SIGHUP);
	if (relaying)
		add_unless_ignored(&ending, SIGQUIT);
	relayed = ending;
	for (size_t i = 0; relaying && i < COUNT_OF(others); i++)
		add_unless_ignored(&relayed, others[i]);
	pthread_sigmask(SIG_BLOCK, &relayed, NULL);
}

const sigset_t *process_ending_signals(void)
{
	return &ending;
}

const sigset_t *process_relayed_signals(void)
{
	return &relayed;
}

void process_reset(void)
{
	if (descriptors_raised)
		setrlimit(RLIMIT_NOFILE, &original_descriptors);
	for (size_t i = 0; i < COUNT_OF(actions); i++)
		sigaction(actions[i].number, &actions[i].original, NULL);
	pthread_sigmask(SIG_SETMASK, &original_mask, NULL);
}

noreturn void process_die_of(int number)
{
	sigset_t only;

	os_hide_memory();
	signal(number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, number);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	/* The first process of a container survives that. */
	_exit(128 + number);
}
