/* Sockets. Those that libevent accepts, and their copies, never block. */
#include <winsock2.h>
#include <ws2tcpip.h>

#include "base/os/windows/win32.h"

int os_socket_cause(void)
{
    return cause_from((DWORD)WSAGetLastError());
}

int os_socket_duplicate(intptr_t *out, intptr_t socket)
{
    WSAPROTOCOL_INFOW about;
    *out = -1;
    if (WSADuplicateSocketW((SOCKET)socket, GetCurrentProcessId(), &about))
        return os_socket_cause();
    *out = (intptr_t)WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, &about,
                                0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (*out == -1)
        return os_socket_cause();
    ioctlsocket((SOCKET)*out, (long)FIONBIO, &(u_long){1});
    return 0;
}

void os_socket_close(intptr_t socket)
{
    closesocket((SOCKET)socket);
}

void os_socket_no_delay(intptr_t socket)
{
    setsockopt((SOCKET)socket, IPPROTO_TCP, TCP_NODELAY, (const char *)&(int){1}, sizeof(int));
}

static int moved_bytes(int result, size_t *moved)
{
    *moved = result < 0 ? 0 : (size_t)result;
    return result < 0 ? os_socket_cause() : 0;
}

int os_socket_send(intptr_t socket, const void *data, size_t size, size_t *moved)
{
    return moved_bytes(send((SOCKET)socket, data, (int)min_size(size, INT_MAX), 0), moved);
}

int os_socket_receive(intptr_t socket, void *out, size_t size, size_t *moved)
{
    return moved_bytes(recv((SOCKET)socket, out, (int)min_size(size, INT_MAX), 0), moved);
}

int os_socket_address(struct os_address *out, intptr_t socket)
{
    struct sockaddr_storage bound;
    int size = sizeof bound;
    char port[8];
    *out = (struct os_address){0};
    if (getsockname((SOCKET)socket, (struct sockaddr *)&bound, &size))
        return os_socket_cause();
    if (getnameinfo((struct sockaddr *)&bound, size, out->host, sizeof out->host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return EAFNOSUPPORT;
    out->port = (unsigned)strtoul(port, NULL, 10);
    return 0;
}
