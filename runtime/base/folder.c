#include "base/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

gs_path gs_user_state_folder(void) {
  gs_path folder = {""};
  const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
  if (state && *state)
    gs_append(folder.text, PATH_MAX, "%s/graphstep", state);
  else
    gs_append(folder.text, PATH_MAX, "%s/.local/state/graphstep", home ? home : "");
  return folder;
}

gs_status gs_make_folders(const char *path, gs_error *err) {
  gs_path folder = {""};
  gs_append(folder.text, PATH_MAX, "%s/", path);
  for (char *slash = folder.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(folder.text, 0700) && errno != EEXIST)
      return gs_fail(err, GS_FAILED_PRECONDITION, "cannot make the folder %s: %s", folder.text,
                     strerror(errno));
  }
  return GS_OK;
}
