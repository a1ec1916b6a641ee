// Where MindSpore's jobs dial. Its protocol has no token, so this serves that protocol and nothing else, and
// hands nothing out but orders to run, watch and view. It has a thread of its own, and one for each job.
#ifndef GS_MINDSPORE_LISTENER_H
#define GS_MINDSPORE_LISTENER_H

#include "mindspore/target.h"
#include "rpc/address.h"

typedef struct gs_ms_listener gs_ms_listener;

// Sets the address's port to the one that was bound. Each job appears at `server`, whose strings are copied.
gs_status gs_ms_listener_create(gs_address *address, gs_ms_server server, gs_ms_listener **out_listener,
                                gs_error *err);

// While the server still answers. Accepts NULL.
void gs_ms_listener_destroy(gs_ms_listener *listener);

#endif
