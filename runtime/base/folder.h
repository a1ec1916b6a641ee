// Folders that graphstep keeps things in. Any thread may call these.
#ifndef GS_BASE_FOLDER_H
#define GS_BASE_FOLDER_H

#include <limits.h>

#include "base/status.h"

typedef struct gs_path {
  char text[PATH_MAX];
} gs_path;

// $XDG_STATE_HOME/graphstep, or that under ~/.local/state. It may not exist yet.
gs_path gs_user_state_folder(void);

// Makes the folder and those above it, for the user alone, unless they exist.
gs_status gs_make_folders(const char *path, gs_error *err);

#endif
