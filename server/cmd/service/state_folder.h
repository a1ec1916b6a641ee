// Opens the server's state folder as the command line asks, and has the hub keep its state there.
#ifndef GS_CMD_SERVICE_STATE_FOLDER_H
#define GS_CMD_SERVICE_STATE_FOLDER_H

#include "base/folder.h"
#include "cmd/command.h"
#include "hub/hub.h"

// Fills in the budget. A disk that takes nothing costs a warning, and is no failure; the folder is then "".
gs_status gs_state_folder_open(gs_invocation *call, gs_hub *hub, gs_persistence_options options,
                               gs_path *out_folder, gs_error *err);

#endif
