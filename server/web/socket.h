// One websocket and the calls on it, as socket.proto describes them. Private to server/web.
#ifndef GS_WEB_SOCKET_H
#define GS_WEB_SOCKET_H

#include <libwebsockets.h>

#include "web/web.h"

typedef struct gs_socket gs_socket;

// NULL when memory runs out.
gs_socket *gs_socket_create(struct lws *connection, const gs_web_options *options);

// Cancels its calls. Accepts NULL.
void gs_socket_destroy(gs_socket *socket);

// Each gives false if the connection is to be closed.
bool gs_socket_receive(gs_socket *socket, const void *piece, size_t size);
bool gs_socket_write(gs_socket *socket);

#endif
