#include <stdlib.h>

#include "server/base/log.h"
#include "server/devices/gpu/compiler.h"
#include "server/server.h"

int main(int argc, char **argv)
{
    static struct server server;

    /* The daemon runs its own program for each compile, so a crashing compiler takes only that. */
    if (argc > 1 && strcmp(argv[1], COMPILER_FLAG) == 0)
        return compiler_main(argc - 2, argv + 2);

    log_open();
    settings_load(&server.settings, argc, argv);
    log_start();
    atexit(log_flush);
    server_start(&server);
    return server_finish(&server);
}
