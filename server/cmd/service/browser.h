// Opens an address in $BROWSER, else with xdg-open.
#ifndef GS_CMD_SERVICE_BROWSER_H
#define GS_CMD_SERVICE_BROWSER_H

#include "base/folder.h"

// Every user can read a process's arguments, so the browser is given a private file that leads to the
// address. The caller removes it, unless `out_file` is "". Nothing in `url` needs escaping in HTML.
void gs_browser_open(const char *url, gs_path *out_file);

#endif
