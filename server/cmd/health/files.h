// `graphstep open` for record files. This process reads them, and dials the server as one ended target for
// each.
#ifndef GS_CMD_HEALTH_FILES_H
#define GS_CMD_HEALTH_FILES_H

#include "cmd/command.h"

// Whether the first operand is a file, where a dump would be a folder.
bool gs_names_health_files(const gs_invocation *call);

gs_status gs_open_health_files(gs_invocation *call, gs_error *err);

#endif
