#include "client/cli/output/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define ENTER "\033[?1049h\033[?25l" /* the alternate screen, without a cursor */
#define LEAVE "\033[m\033[?25h\033[?1049l"
#define REVERSE "\033[7m"
#define NORMAL "\033[m"
#define ERASE_LINE "\033[K"
#define MOVE_TO_ROW "\033[%zuH"

enum { KEYS, SIGNALS };

static int fds[] = {[KEYS] = -1, [SIGNALS] = -1};
static struct termios found;
static bool has_keyboard;
static volatile sig_atomic_t entered;
static struct sigaction former_actions[NSIG];

/* Safe in a signal handler. A terminal that cannot be written to needs no restoring. */
static void send_codes(const char *codes)
{
    ssize_t ignored = write(STDOUT_FILENO, codes, strlen(codes));

    (void)ignored;
}

static void enter(void)
{
    struct termios single_keys = found;

    entered = true;
    single_keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    single_keys.c_cc[VMIN] = 1;
    single_keys.c_cc[VTIME] = 0;
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &single_keys);
    send_codes(ENTER);
}

static void leave(void)
{
    if (!entered)
        return;
    send_codes(LEAVE);
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &found);
    entered = false;
}

/* Acts in the handler, since the program may be waiting for a daemon that never answers. */
static void leave_and_end(int number)
{
    leave();
    sigaction(number, &former_actions[number], NULL);
    raise(number);
}

static void catch_endings(void)
{
    static const int endings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1,
                                  SIGUSR2, SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};

    for (size_t i = 0; i < COUNT(endings); i++) {
        struct sigaction *former = &former_actions[endings[i]];

        if (sigaction(endings[i], NULL, former) == 0 && former->sa_handler != SIG_IGN)
            sigaction(endings[i], &(struct sigaction){.sa_handler = leave_and_end}, NULL);
    }
}

bool screen_is_possible(void)
{
    const char *name = getenv("TERM");

    return isatty(STDOUT_FILENO) && name && *name && strcmp(name, "dumb") != 0;
}

int screen_open(void)
{
    sigset_t attended;

    sigemptyset(&attended);
    sigaddset(&attended, SIGWINCH);
    sigaddset(&attended, SIGTSTP);
    sigaddset(&attended, SIGCONT);
    if ((fds[SIGNALS] = signalfd(-1, &attended, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail(EX_OSERR, "cannot wait for signals: %s", strerror(errno));
    sigprocmask(SIG_BLOCK, &attended, NULL);

    /* A frame goes out in one write, so that it does not flicker. */
    static char frame[1 << 16];

    setvbuf(stdout, frame, _IOFBF, sizeof frame);
    has_keyboard = tcgetattr(STDIN_FILENO, &found) == 0;
    fds[KEYS] = has_keyboard ? STDIN_FILENO : -1;
    catch_endings();
    enter();
    return 0;
}

const int *screen_fds(void)
{
    return fds;
}

static void suspend(void)
{
    sigset_t stop;

    leave();
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

bool screen_attend(void)
{
    struct signalfd_siginfo signal;
    bool stopped = false;
    char key = 0;

    while (read(fds[SIGNALS], &signal, sizeof signal) > 0) {
        stopped |= signal.ssi_signo != SIGWINCH;
        if (signal.ssi_signo == SIGTSTP)
            suspend();
    }
    if (stopped)
        enter();
    if (poll(&(struct pollfd){.fd = fds[KEYS], .events = POLLIN}, 1, 0) > 0 &&
        read(fds[KEYS], &key, 1) <= 0)
        fds[KEYS] = -1;
    return key != 'q' && key != 'Q';
}

struct screen_size screen_size(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){size.ws_col ? size.ws_col : 80, size.ws_row ? size.ws_row : 24};
}

int screen_draw(char *lines, size_t heading)
{
    struct screen_size size = screen_size();

    for (size_t row = 0; row < size.rows; row++) {
        const char *line = lines ? strsep(&lines, "\n") : "";
        size_t filled = size.columns;
        int bytes = (int)plain_fit(line, &filled);

        printf(MOVE_TO_ROW, row + 1);
        if (row == heading)
            printf(REVERSE "%.*s%*s" NORMAL, bytes, line, (int)(size.columns - filled), "");
        else /* After a full line the cursor is on its last character, which erasing would take. */
            printf("%.*s%s", bytes, line, filled < size.columns ? ERASE_LINE : "");
    }
    return flush_output();
}

void screen_close(void)
{
    leave();
    if (fds[SIGNALS] >= 0)
        close(fds[SIGNALS]);
    fds[KEYS] = fds[SIGNALS] = -1;
}
