#include "client/cli/util/progress.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/cli/util/clock.h"
#include "client/cli/util/text.h"

#define LEAST_BYTES (UINT64_C(64) << 20)
#define REDRAW_NS 100000000
#define ERASE_LINE "\r\033[K"
#define USUAL_COLUMNS 80

static struct {
    const char *label; /* NULL if there is no bar */
    uint64_t total, began_ns, drawn_ns;
} bar;

void progress_begin(const char *label, uint64_t total_bytes)
{
    const char *terminal = getenv("TERM");
    bool wanted = total_bytes >= LEAST_BYTES && isatty(STDERR_FILENO) &&
                  !(terminal && strcmp(terminal, "dumb") == 0);

    progress_hide();
    bar.label = wanted ? label : NULL;
    bar.total = total_bytes;
    bar.began_ns = clock_now_ns();
}

/* A line that wraps could not be erased. */
static size_t room(void)
{
    struct winsize size = {0};

    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1U;
}

void progress_show(uint64_t done_bytes)
{
    static const char full[] = "####################";
    const int width = sizeof full - 1;
    uint64_t now = clock_now_ns();

    if (!bar.label || !done_bytes || (bar.drawn_ns && now - bar.drawn_ns < REDRAW_NS))
        return;

    double share = (double)done_bytes / (double)bar.total;
    double left_ns = (double)(now - bar.began_ns) * (1 - share) / share;
    char *line = plain_text(phrase_of("[%-*.*s] %3.0f%% of %s, %.0f s left  %s", width,
                                      (int)(share * width), full, 100 * share,
                                      bytes_phrase(bar.total).text, left_ns / 1e9, bar.label)
                                .text);
    size_t cells = room();

    if (line)
        fprintf(stderr, ERASE_LINE "%.*s", (int)plain_fit(line, &cells), line);
    fflush(stderr);
    free(line);
    bar.drawn_ns = now;
}

void progress_hide(void)
{
    if (!bar.drawn_ns)
        return;
    fputs(ERASE_LINE, stderr);
    fflush(stderr);
    bar.drawn_ns = 0;
}
