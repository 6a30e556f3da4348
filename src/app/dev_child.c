#include "app/dev_child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool dev_child_prepare(struct dev_child *child, struct error *error)
{
    /* Where it is ignored, there would be no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    getrlimit(RLIMIT_NOFILE, &child->descriptors);
    child->output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return (child->output >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) ||
           error_set(error, "cannot pass on standard output: %s", strerror(errno));
}

static bool is_replaced(const char *variable, struct slice variables)
{
    struct slice name = { variable, strcspn(variable, "=") };

    while (variables.size > 0) {
        struct slice other = slice_split(&variables, '\0');

        if (slice_equals(slice_split(&other, '='), name))
            return true;
    }
    return false;
}

/* The caller frees the array, which borrows all its strings. */
static const char **environment_with(struct slice variables)
{
    size_t count = 0;

    for (char **variable = environ; *variable != NULL; variable++)
        count++;
    for (struct slice rest = variables; rest.size > 0; slice_split(&rest, '\0'))
        count++;
    const char **all = calloc(count + 1, sizeof *all), **at = all;

    for (char **variable = environ; all != NULL && *variable != NULL; variable++) {
        if (!is_replaced(*variable, variables))
            *at++ = *variable;
    }
    while (all != NULL && variables.size > 0)
        *at++ = slice_split(&variables, '\0').data;
    return all;
}

/* Undoes what the gateway has done to the process. Other threads' locks are still held here. */
static _Noreturn void become_command(const struct dev_child *child, const char **environment,
                                     int report)
{
    sigset_t none;

    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setrlimit(RLIMIT_NOFILE, &child->descriptors);
    dup2(child->output, STDOUT_FILENO);
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(child->words[0], child->words, (char *const *)environment);

    int cause = errno;

    (void)!write(report, &cause, sizeof cause);
    _exit(cause == ENOENT ? EXIT_NO_SUCH_COMMAND : EXIT_CANNOT_RUN);
}

/* Returns an errno. The pipe closes when exec succeeds. */
static int spawn(struct dev_child *child, const char **environment)
{
    int report[2];

    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    pid_t pid = fork();
    int cause = pid < 0 ? errno : 0;

    if (pid == 0)
        become_command(child, environment, report[1]);
    close(report[1]);
    if (pid > 0) {
        child->pid = pid;
        if (read(report[0], &cause, sizeof cause) == sizeof cause)
            waitpid(pid, &child->status, 0);
    }
    close(report[0]);
    return cause;
}

bool dev_child_start(struct dev_child *child, struct error *error)
{
    const char **environment = environment_with(buffer_view(&child->variables));
    int cause = environment == NULL ? ENOMEM : spawn(child, environment);

    free(environment);
    /* A reader sees the end of the output as soon as the command closes it. */
    close(child->output);
    return cause == 0 || error_set(error, "cannot run %s: %s", child->words[0], strerror(cause));
}

bool dev_child_take_signal(struct dev_child *child, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    /* The terminal's keys signal the whole group, and a second Ctrl-C often means "at once". */
    bool has_it_too = (number == SIGINT || number == SIGQUIT) && signal->ssi_code == SI_KERNEL;

    if (number == SIGCHLD)
        return waitpid(child->pid, &child->status, WNOHANG) == 0;
    if (!has_it_too)
        kill(child->pid, number);
    return true;
}

/* A shell stops a loop only if Ctrl-C has really killed what it was waiting for. */
int dev_child_share_fate(const struct dev_child *child)
{
    int number = WTERMSIG(child->status);
    sigset_t set;

    if (child->pid == 0)
        return EXIT_BEFORE_COMMAND;
    if (WIFEXITED(child->status))
        return WEXITSTATUS(child->status);
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    return 128 + number;
}
