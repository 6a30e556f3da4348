#include "app/systemd.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "app/ports.h"
#include "base/log.h"

enum {
    FIRST_PASSED_FD = 3
};

static int number_in(const char *variable)
{
    uint64_t number = 0;

    slice_to_number(slice_of(getenv(variable)), INT_MAX, &number);
    return (int)number;
}

bool systemd_inherit_ports(struct link *ports, struct error *error)
{
    int count = number_in("LISTEN_PID") == getpid() ? number_in("LISTEN_FDS") : 0;

    for (int i = 0; i < count; i++) {
        if (!ports_inherit(ports, FIRST_PASSED_FD + i, true, error))
            return false;
    }
    return true;
}

void systemd_notify(const char *format, ...)
{
    struct slice path = slice_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un manager = { .sun_family = AF_UNIX };
    char message[128];
    va_list arguments;

    if (path.size == 0 || path.size >= sizeof manager.sun_path)
        return;
    slice_copy(manager.sun_path, path);
    if (path.data[0] == '@')
        manager.sun_path[0] = '\0';
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || sendto(fd, message, strlen(message), 0, (struct sockaddr *)&manager,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.size)) < 0)
        log_warning("cannot notify the service manager: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
}
