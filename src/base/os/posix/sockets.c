/* Sockets. */
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/os/posix/posix.h"

int os_socket_duplicate(intptr_t *out, intptr_t socket)
{
    *out = fcntl((int)socket, F_DUPFD_CLOEXEC, 0);
    return cause_of(*out);
}

int os_socket_cause(void)
{
    return cause_of(-1);
}

void os_socket_close(intptr_t socket)
{
    os_close((int)socket);
}

void os_socket_no_delay(intptr_t socket)
{
    setsockopt((int)socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int os_socket_send(intptr_t socket, const void *data, size_t size, size_t *moved)
{
    const ssize_t n = send((int)socket, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    *moved = n < 0 ? 0 : (size_t)n;
    return cause_of(n);
}

int os_socket_receive(intptr_t socket, void *out, size_t size, size_t *moved)
{
    const ssize_t n = recv((int)socket, out, size, MSG_DONTWAIT);
    *moved = n < 0 ? 0 : (size_t)n;
    return cause_of(n);
}

int os_socket_address(struct os_address *out, intptr_t socket)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char port[8];
    *out = (struct os_address){0};
    if (getsockname((int)socket, (struct sockaddr *)&bound, &size))
        return cause_of(-1);
    if (getnameinfo((struct sockaddr *)&bound, size, out->host, sizeof out->host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return EAFNOSUPPORT;
    out->port = (unsigned)strtoul(port, NULL, 10);
    return 0;
}
